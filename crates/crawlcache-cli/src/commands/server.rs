//! What the commands that serve share: they run until they are told to stop.

use tokio::runtime::Runtime;

/// Runs `start`, which spawns the server, and returns at Ctrl-C or `SIGTERM`.
pub(super) fn run_until_stopped(
    runtime: Runtime,
    start: impl Future<Output = anyhow::Result<()>>,
) -> anyhow::Result<()> {
    runtime.block_on(async {
        let stopped = stop_signal()?;
        start.await?;
        stopped.await;
        anyhow::Ok(())
    })?;
    runtime.shutdown_background();
    Ok(())
}

/// Listens from now on, so that a signal right after the announcement still ends in a commit.
#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    })
}

#[cfg(windows)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}
