//! The `kubecharm` executable.

fn main() -> std::process::ExitCode {
    kubecharm::run()
}
