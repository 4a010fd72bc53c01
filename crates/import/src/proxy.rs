//! The HTTP proxy, whose address often holds a password.

use crate::data::Data;
use crate::draft::{Draft, Topic};

pub fn translate(draft: &mut Draft, http: Option<&Data>, https: Option<&Data>, direct: Option<&Data>) {
    for (key, url) in [("http", http), ("https", https)] {
        let Some(url) = url else { continue };
        // Without its password the address would only be refused, and with it the spec would be a secret.
        if url.text().is_some_and(|text| text.contains('@')) {
            let message = format!("{} is left out: it holds a user and a password, which are never copied", url.origin);
            let help =
                "set the variable in a drop-in for containerd.service: declare it under `files`, with `secretFrom`";
            draft.warn("secret", &url.origin, message, help);
        } else if let Some(text) = draft.text(url) {
            draft.put("proxy", key, if text.contains("://") { text } else { format!("http://{text}") }, &url.origin);
        }
    }
    let Some(direct) = direct else { return };
    if draft.has("proxy", "http") || draft.has("proxy", "https") {
        draft.words(direct).into_iter().for_each(|(host, from)| draft.push("proxy", "noProxy", host, from));
    } else {
        draft.note(Topic("no-effect", "these have no effect without a proxy", Topic::NOTHING_TO_DO), &direct.origin);
    }
}
