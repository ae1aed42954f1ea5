#include "base/shared_library.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <vector>

#include "base/base.h"

namespace parapipe {
namespace {

/// The library or program that holds this address.
Path binary_holding(const void* address) {
  Dl_info found{};
  ::dladdr(address, &found);

  // The loader knows a program only by the name that it was called by.
  const bool is_library = found.dli_fname != nullptr &&
                          std::string_view(found.dli_fname).find(".so") != std::string::npos;
  std::error_code absent;
  return std::filesystem::canonical(is_library ? found.dli_fname : "/proc/self/exe", absent);
}

}  // namespace

Path bundled_library(const std::string& name) {
  const Path folder = binary_holding(reinterpret_cast<void*>(&bundled_library)).parent_path();
  std::error_code absent;
  for (const Path& place : {folder / "lib", folder.parent_path() / "lib"}) {
    if (std::filesystem::exists(place / name, absent)) return place / name;
  }
  return {};
}

void* open_library(const std::string& path) {
  void* handle = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) refuse("{}", ::dlerror());
  return handle;
}

// Such a library dies in its constructors, inside the loader, where nothing can recover. So it is
// tried in another process. A copy of this one would inherit locks that other threads hold, so we
// start the `true` command afresh, and have the loader load the library into that.
bool needs_a_newer_cpu(const std::string& path) {
  if (::dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr) return false;

  std::string program = "true";
  std::string preload = "LD_PRELOAD=" + path;
  const std::array<char*, 2> arguments = {program.data(), nullptr};
  std::vector<char*> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("LD_PRELOAD=")) variables.push_back(*variable);
  }
  variables.insert(variables.end(), {preload.data(), nullptr});

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, program.c_str(), &actions, nullptr, arguments.data(),
                                   variables.data());
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return false;

  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFSIGNALED(status) && WTERMSIG(status) == SIGILL;
}

void* find_symbol(void* library, const std::string& name) { return ::dlsym(library, name.c_str()); }

std::string build_stamp(const void* address) {
  const Path file = binary_holding(address);
  std::error_code absent;
  return fmt::format("{} {}", std::filesystem::file_size(file, absent),
                     std::filesystem::last_write_time(file, absent).time_since_epoch().count());
}

}  // namespace parapipe
