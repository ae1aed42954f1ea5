#include "base/shared_library.h"

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/base.h"

namespace parapipe {

Path bundled_library(const std::string& name) {
  std::error_code absent;
  Dl_info own{};
  ::dladdr(reinterpret_cast<void*>(&bundled_library), &own);
  // The loader knows a program only by the name that it was called by.
  const bool is_library =
      own.dli_fname != nullptr && std::string_view(own.dli_fname).find(".so") != std::string::npos;
  const Path folder =
      std::filesystem::canonical(is_library ? own.dli_fname : "/proc/self/exe", absent)
          .parent_path();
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

bool needs_a_newer_cpu(const std::string& path) {
  constexpr unsigned kLongestSeconds = 30;
  if (::dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr) return false;
  const pid_t child = ::fork();
  if (child == 0) {
    ::close(STDERR_FILENO);
    ::alarm(kLongestSeconds);
    std::signal(SIGILL, [](int) { ::_exit(SIGILL); });
    ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    ::_exit(0);
  }
  int status = 0;
  while (child > 0 && ::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFEXITED(status) && WEXITSTATUS(status) == SIGILL;
}

void* find_symbol(void* library, const std::string& name) { return ::dlsym(library, name.c_str()); }

}  // namespace parapipe
