fn main() {
    // Cargo cannot otherwise tell that a new file belongs in the embedded folder.
    println!("cargo::rerun-if-changed=suite");
}
