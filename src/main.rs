/// Passes make many small, short-lived values, which the C library's allocator is slow to free.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    wavelog::command_line()
}
