use std::{fs, process::Command};

// Tests of compiler errors do this: they write a crate under target, and give it the workspace's lockfile.
#[test]
fn cargo_works_below_target() {
    let dir = "target/tests/scratch";
    let manifest = "[package]\nname = 'scratch'\nversion = '0.0.0'\n[workspace]\n[dependencies]\nlibrary = { path = '../../..' }\n";
    fs::create_dir_all(format!("{dir}/src")).unwrap();
    fs::write(format!("{dir}/src/lib.rs"), "").unwrap();
    fs::write(format!("{dir}/Cargo.toml"), manifest).unwrap();
    fs::copy("Cargo.lock", format!("{dir}/Cargo.lock")).unwrap();
    assert!(Command::new(env!("CARGO")).args(["check", "--offline"]).current_dir(dir).status().unwrap().success());
    println!("built with {}", library::WHO);
}
