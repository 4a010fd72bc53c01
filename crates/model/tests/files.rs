use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;

use kubeplumb_model::files::{MAX_BYTES, glob};
use kubeplumb_model::{Files, Overlay, Tree};

#[test]
fn links_stay_inside_the_root() {
    let outer = tempfile::tempdir().unwrap();
    let root = outer.path().join("root");
    fs::create_dir_all(root.join("etc")).unwrap();
    fs::write(outer.path().join("file"), "outside").unwrap();
    fs::write(root.join("file"), "inside").unwrap();
    symlink("/file", root.join("etc/absolute")).unwrap();
    symlink("../../file", root.join("etc/climbing")).unwrap();
    symlink(outer.path().join("file"), root.join("etc/of-the-host")).unwrap();

    let tree = Tree::new(root);
    for path in ["/etc/absolute", "/etc/climbing", "/../file"] {
        assert_eq!(tree.read(path).unwrap(), "inside", "{path}");
    }
    assert!(tree.is_missing("/etc/of-the-host"));
}

#[test]
fn loops_special_files_and_huge_files_are_refused() {
    let root = tempfile::tempdir().unwrap();
    symlink("loop", root.path().join("loop")).unwrap();
    let _socket = UnixListener::bind(root.path().join("socket")).unwrap();
    fs::File::create(root.path().join("huge")).unwrap().set_len(MAX_BYTES + 1).unwrap();

    let tree = Tree::new(root.path());
    let kinds = ["/loop", "/socket", "/huge"].map(|path| tree.read(path).unwrap_err().kind());
    assert_eq!(kinds, [ErrorKind::Other, ErrorKind::InvalidInput, ErrorKind::FileTooLarge]);
}

#[test]
fn an_overlay_changes_files_behind_a_linked_folder() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir_all(root.path().join("usr/lib")).unwrap();
    fs::write(root.path().join("usr/lib/old"), "").unwrap();
    symlink("usr/lib", root.path().join("lib")).unwrap();

    let tree = Tree::new(root.path());
    let mut files = Overlay::new(&tree);
    files.write("/lib/new/file", "text");
    files.remove("/lib/old");
    assert_eq!(files.list("/usr/lib").unwrap(), ["/usr/lib/new"]);
    assert_eq!(files.read("/usr/lib/new/file").unwrap(), "text");
    assert!(tree.exists("/lib/old"));
}

#[test]
fn a_pattern_matches_whole_names() {
    let mut files = Overlay::default();
    ["a.toml", "a.toml.bak", "bb.toml"].iter().for_each(|name| files.write(&format!("/d/{name}"), ""));
    assert_eq!(glob(&files, "/d/*.toml"), ["/d/a.toml", "/d/bb.toml"]);
    assert_eq!(glob(&files, "/d/?.t*l"), ["/d/a.toml"]);
}
