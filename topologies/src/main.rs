//! The `eyewall` binary.

fn main() -> std::process::ExitCode {
    eyewall_topologies::app().main()
}
