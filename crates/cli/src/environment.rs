//! The machine that a run took place on, and its scenario.

use chrono::SecondsFormat;
use persistbench_model::Scenario;
use persistbench_record::{Environment, ScenarioInfo, ServerInfo};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

pub fn describe(server: ServerInfo) -> Environment {
    let system = System::new_with_specifics(
        RefreshKind::nothing()
            .with_cpu(CpuRefreshKind::nothing())
            .with_memory(MemoryRefreshKind::nothing().with_ram()),
    );
    Environment {
        tool_version: env!("CARGO_PKG_VERSION").into(),
        os: System::long_os_version().unwrap_or_else(|| std::env::consts::OS.into()),
        cpu: system.cpus().first().map_or("unknown", |cpu| cpu.brand().trim()).into(),
        cores: std::thread::available_parallelism().map_or(1, usize::from),
        memory_bytes: system.total_memory(),
        optimised_build: !cfg!(debug_assertions),
        server,
        mongodb: None,
    }
}

pub fn scenario(scenario: &Scenario) -> ScenarioInfo {
    ScenarioInfo {
        name: scenario.name.clone(),
        title: scenario.title.clone(),
        seed: scenario.seed,
        now: scenario.now.to_rfc3339_opts(SecondsFormat::AutoSi, true),
    }
}
