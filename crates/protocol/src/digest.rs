use std::io::{self, BufRead, BufReader};
use std::path::Path;

use sha2::{Digest, Sha256};

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn file_digest(path: &Path) -> io::Result<String> {
    let mut file = BufReader::with_capacity(1 << 20, fs_err::File::open(path)?);
    let mut digest = Sha256::new();
    while !file.fill_buf()?.is_empty() {
        digest.update(file.buffer());
        file.consume(file.buffer().len());
    }
    Ok(hex::encode(digest.finalize()))
}
