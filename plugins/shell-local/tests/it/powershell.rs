//! What only the seam can give PowerShell. The launcher's tests have the rest.

use std::path::Path;
use std::process::Command;

use harness_sdk::prelude::*;
use harness_seams::shell::{Run, Stop};

use crate::{run, try_boot};

#[tokio::test]
#[ignore = "installs PowerShell with micromamba: run `cargo xtask test --real`"]
async fn it_takes_input_and_the_longest_script_and_can_be_stopped() {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("powershell");
    let program = prefix.join("bin/pwsh");
    if !program.exists() {
        let mut install = Command::new("micromamba");
        install.args(["create", "-y", "-q", "-c", "conda-forge", "powershell", "-p"]).arg(&prefix);
        assert!(install.status().unwrap().success());
    }
    let home = prefix.join("home");
    let bench = try_boot(json!({"shell": program, "env": {"HOME": home}})).await.unwrap();
    let cx = bench.cx();
    for command in ["cat", "$input", "[Console]::In.ReadLine()"] {
        let input = cx.stream(futures::stream::iter([Ok(Blob::new("naïve 漢\n"))]));
        assert_eq!(run(cx, Run::new(command).stdin(input)).await.unwrap().output, "naïve 漢\n");
    }
    assert!(run(cx, Run::new("#".repeat(131_056))).await.unwrap().exit.succeeded());
    assert!(run(cx, Run::new("#".repeat(131_057))).await.unwrap_err().is(code::INVALID));
    assert!(run(cx, Run::new("")).await.unwrap().exit.succeeded());
    let sleeping = run(cx, Run::new("Start-Sleep 600").timeout_ms(1000)).await.unwrap();
    assert_eq!(sleeping.exit.stopped, Some(Stop::Timeout));
}
