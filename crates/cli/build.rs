fn main() {
    // The fixtures are built into the binary.
    println!("cargo::rerun-if-changed=fixtures");
}
