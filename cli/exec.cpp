// Python imports a module named sitecustomize as it starts. The package has one in its _startup
// folder, so all that a program needs is that folder on its PYTHONPATH.
#include "exec.h"

#include <parapipe/error.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "progress.h"

namespace parapipe::cli {
namespace {

namespace fs = std::filesystem;

/// As a shell reports a program that a signal has ended.
constexpr int kStatusOfSignals = 128;

std::atomic<pid_t> running_program = 0;
std::atomic<bool> got_sigterm = false;

/// The command lies inside the package in a wheel, and beside it in a build folder.
fs::path startup_folder() {
  const fs::path home = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  for (const char* place : {"_startup", "python/parapipe/_startup"}) {
    if (exists(home / place)) return home / place;
  }
  throw InputError("exec needs parapipe's Python package, which this copy lacks; use the wheel's");
}

/// `record_in` is empty, or the folder that python/parapipe/_recording.py writes to.
std::vector<std::string> environment_for_program(const fs::path& record_in) {
  std::map<std::string, std::string> changed = {{"PYTHONPATH", startup_folder()}};
  if (const char* own = std::getenv("PYTHONPATH"); own != nullptr && *own != '\0') {
    changed["PYTHONPATH"] += std::string(":") + own;
  }
  if (!record_in.empty()) changed["PARAPIPE_RECORD_IN"] = record_in;

  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string name(*variable, std::strcspn(*variable, "="));
    if (!changed.contains(name)) variables.emplace_back(*variable);
  }
  for (const auto& [name, value] : changed) variables.emplace_back(name).append("=").append(value);
  return variables;
}

std::vector<char*> as_c_list(std::vector<std::string>& texts) {
  std::vector<char*> list(texts.size() + 1);
  std::ranges::transform(texts, list.begin(), [](std::string& text) { return text.data(); });
  return list;
}

[[noreturn]] void refuse_to_start(const std::string& program, int error) {
  throw InputError("cannot run " + program + ": " + std::strerror(error));
}

/// Signals reach the program. Ctrl-C is the usual end of one that reads a camera, so tuning still
/// follows it, which it does not after SIGTERM.
int run_program(std::vector<std::string> words, std::vector<std::string> variables) {
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int signal, siginfo_t* origin, void* /*context*/) {
    if (signal == SIGTERM) got_sigterm = true;
    const bool is_from_the_terminal = origin->si_code == SI_KERNEL;
    if (running_program != 0 && !is_from_the_terminal) ::kill(running_program, signal);
  };
  ::sigaction(SIGINT, &action, nullptr);
  ::sigaction(SIGTERM, &action, nullptr);

  pid_t program = 0;
  const int error = ::posix_spawnp(&program, words.front().c_str(), nullptr, nullptr,
                                   as_c_list(words).data(), as_c_list(variables).data());
  if (error != 0) refuse_to_start(words.front(), error);
  running_program = program;

  int status = 0;
  while (::waitpid(program, &status, 0) < 0 && errno == EINTR) {
  }
  running_program = 0;
  return WIFSIGNALED(status) ? kStatusOfSignals + WTERMSIG(status) : WEXITSTATUS(status);
}

std::shared_ptr<const fs::path> make_private_folder() {
  std::string name = fs::temp_directory_path() / "parapipe-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr)
    throw RunError("cannot make " + name + ": " + std::strerror(errno));
  return {new fs::path(fs::absolute(name)), [](const fs::path* folder) {
            std::error_code ignored;
            fs::remove_all(*folder, ignored);
            delete folder;
          }};
}

}  // namespace

void exec_program(std::vector<std::string> words) {
  std::vector<std::string> variables = environment_for_program({});
  ::execvpe(words.front().c_str(), as_c_list(words).data(), as_c_list(variables).data());
  refuse_to_start(words.front(), errno);
}

int record_and_tune(std::vector<std::string> words, const commands::Options& options,
                    const ModelTuner& tune) {
  const std::shared_ptr<const fs::path> folder = make_private_folder();
  const int status = run_program(std::move(words), environment_for_program(*folder));
  if (got_sigterm) return status;

  const std::set<fs::path> records(fs::directory_iterator(*folder), {});
  if (records.empty())
    print_message("nothing to tune: no untuned session kept a frame from a call of run()");
  for (const fs::path& record : records) {
    std::ifstream file(record / "use.json");
    if (!file) continue;
    const auto use = nlohmann::json::parse(file);

    commands::Options with_frames = options;
    with_frames.input(record / use.at("frames").get<std::string>());
    for (const auto& [input, sizes] : use.at("shapes").items())
      with_frames.shape(input, sizes.get<Shape>());
    tune(use.at("model"), with_frames);
  }
  return status;
}

}  // namespace parapipe::cli
