// Libraries that are loaded at run time, so that a missing one is no failure to start.
#pragma once

#include <string>

#include "base/files.h"

namespace parapipe {

/// The library of this name that was installed or built with parapipe; empty if there is none.
Path bundled_library(const std::string& name);

/// It stays until the process ends. Throws InputError with the loader's message.
void* open_library(const std::string& path);

/// Whether loading it kills a process with an illegal instruction. It is tried in a child.
bool needs_a_newer_cpu(const std::string& path);

/// Null if the library lacks it.
void* find_symbol(void* library, const std::string& name);

}  // namespace parapipe
