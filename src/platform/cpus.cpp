#include "platform/cpus.h"

#include <sched.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstring>
#include <future>
#include <set>

namespace parapipe {
namespace {
constexpr std::string_view kPrefix = "cpu";
constexpr int kMostChunks = 1024;

/// The name without its "/N", and N.
std::pair<std::string_view, int> split_chunks(std::string_view name) {
  const size_t slash = name.rfind('/');
  if (slash == std::string_view::npos) return {name, 0};
  int parts = 0;
  const auto [end, error] =
      std::from_chars(name.data() + slash + 1, name.data() + name.size(), parts);
  if (error != std::errc() || end != name.data() + name.size() || parts < 1 || parts > kMostChunks)
    return {name, 0};
  return {name.substr(0, slash), parts};
}

void bind_this_thread(const std::vector<int>& cpus) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int cpu : cpus) CPU_SET(cpu, &mask);
  if (::sched_setaffinity(0, sizeof mask, &mask) != 0) {
    fail("cannot pin a thread to cpu{}: {}", cpus.front(), std::strerror(errno));
  }
}

}  // namespace

Processor cpu_processor(const std::vector<int>& cpus, int parts) {
  Processor processor{std::string(kPrefix), "cpu", {}};
  const auto continues = [&](int i) {
    return i > 0 && i < isize(cpus) && cpus[i] == cpus[i - 1] + 1;
  };
  for (int i = 0; i < isize(cpus); ++i) {
    if (!continues(i)) {
      processor.name += fmt::format("{}{}", i == 0 ? "" : ",", cpus[i]);
    } else if (!continues(i + 1)) {
      processor.name += fmt::format("-{}", cpus[i]);
    }
    processor.units.push_back(fmt::format("{}{}", kPrefix, cpus[i]));
  }
  if (parts > 0) processor.name += fmt::format("/{}", parts);
  return processor;
}

int chunks_of(const Processor& processor) { return split_chunks(processor.name).second; }

std::optional<std::vector<int>> parse_cpu_name(std::string_view name) {
  if (!name.starts_with(kPrefix)) return std::nullopt;
  std::vector<int> cpus;
  const char* const end = name.data() + split_chunks(name).first.size();
  char separator = ',';
  for (const char* at = name.data() + kPrefix.size();; separator = *at++) {
    int cpu = 0;
    const auto [after, error] = std::from_chars(at, end, cpu);
    if (error != std::errc() || cpu < 0 || cpu >= CPU_SETSIZE) return std::nullopt;
    if (separator == '-' && cpu <= cpus.back()) return std::nullopt;
    while (separator == '-' && cpus.back() + 1 < cpu) cpus.push_back(cpus.back() + 1);
    cpus.push_back(cpu);
    at = after;
    if (at == end) break;
    if (*at != ',' && *at != '-') return std::nullopt;
  }
  if (std::set(cpus.begin(), cpus.end()).size() < cpus.size()) return std::nullopt;
  // One spelling for each CPU, or two names could hide a shared unit.
  if (cpus.size() == 1 && cpu_processor(cpus).name != name) return std::nullopt;
  return cpus;
}

std::vector<int> cpus_of(const Processor& processor) {
  std::vector<int> cpus;
  for (const std::string& unit : processor.units) {
    const auto named = parse_cpu_name(unit);
    if (named && named->size() == 1) cpus.push_back(named->front());
  }
  return cpus;
}

std::vector<int> allowed_cpus() {
  cpu_set_t mask;
  if (::sched_getaffinity(::getpid(), sizeof mask, &mask) != 0) {
    fail("cannot read the process's affinity mask: {}", std::strerror(errno));
  }
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

int leading_cpu(const Processor& processor) {
  const std::vector<int> cpus = cpus_of(processor);
  return cpus.empty() ? parse_cpu_name(processor.driver).value().at(0) : cpus.front();
}

void pin_this_thread(int cpu) { bind_this_thread({cpu}); }

void run_pinned(int cpu, const std::function<void()>& work) { run_within({cpu}, work); }

void run_within(const std::vector<int>& cpus, const std::function<void()>& work) {
  std::async(std::launch::async, [&] {
    if (!cpus.empty()) bind_this_thread(cpus);
    work();
  }).get();
}

}  // namespace parapipe
