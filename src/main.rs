fn main() -> std::process::ExitCode {
    wavelog::command_line()
}
