// Libraries that are loaded at run time, so that a missing engine is no failure to start.
#pragma once

#include <string>

#include "base/files.h"

namespace parapipe {

/// The library of this name that was installed or built with parapipe; empty if there is none.
Path bundled_library(const std::string& name);

/// Loads a library, which then stays until the process ends. Throws InputError with the loader's
/// message.
void* open_library(const std::string& path);

/// Whether loading the library would kill this process with an illegal instruction.
bool needs_a_newer_cpu(const std::string& path);

/// The address of a function in the library, or null if the library lacks it.
void* find_symbol(void* library, const std::string& name);

/// Text that changes whenever the library or program that holds this address is replaced.
std::string build_stamp(const void* address);

}  // namespace parapipe
