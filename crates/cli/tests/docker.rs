//! `bench --docker` on a real engine. Run `scripts/docker-stand-in.sh` first, or name another image in
//! `PERSISTBENCH_TEST_IMAGE`.

use std::process::Command;

use persistbench_record::Run;

#[test]
fn bench_measures_in_a_container_with_durable_commits() -> Result<(), Box<dyn std::error::Error>> {
    let image = std::env::var("PERSISTBENCH_TEST_IMAGE").unwrap_or("persistbench-stand-in".into());
    let out = tempfile::tempdir()?;
    let bench = Command::new(env!("CARGO_BIN_EXE_persistbench"))
        .args([
            "bench",
            "--quick",
            "--rows",
            "200",
            "--layout",
            "plain",
            &format!("--docker={image}"),
            "--out",
        ])
        .arg(out.path())
        .output()?;
    assert!(bench.status.success(), "{}", String::from_utf8_lossy(&bench.stderr));
    let run = Run::from_json(&std::fs::read_to_string(out.path().join("run.json"))?)?;
    let server = &run.environment.server;
    assert!(server.origin.contains("container"), "{}", server.origin);
    assert!(server.settings.iter().any(|setting| setting.name == "fsync" && setting.value == "on"));
    assert!(!run.results.is_empty() && run.results.iter().all(|cell| cell.measurement().is_some()));
    Ok(())
}
