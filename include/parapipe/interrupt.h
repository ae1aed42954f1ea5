// Stopping long work early, as Ctrl-C does for the command. A Runner that has loaded is not
// affected, but one that is still loading throws Error.
#pragma once

namespace parapipe {

/// Asks every command that is running in this process to stop. One that has found plans already
/// writes the best of them and returns, and any other throws Error. A signal handler may call this.
void request_interrupt();

/// Whether an interrupt has been requested and not yet withdrawn. A signal handler may call this.
bool interrupt_requested();

/// Lets commands run again. Call it once the interrupted ones have ended.
void withdraw_interrupt();

}  // namespace parapipe
