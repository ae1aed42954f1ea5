#include "platform/cpus.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstring>
#include <future>
#include <set>

namespace parapipe {
namespace {
constexpr std::string_view kCpuNamePrefix = "cpu";
constexpr int kMostChunks = 1024;

/// Separates "cpu0-1/10" into "cpu0-1" and 10. A name without a valid count is returned whole, with
/// 0.
std::pair<std::string_view, int> split_chunks(std::string_view name) {
  const size_t slash = name.rfind('/');
  if (slash == std::string_view::npos) return {name, 0};

  int chunks = 0;
  const char* const name_end = name.data() + name.size();
  const auto [end, error] = std::from_chars(name.data() + slash + 1, name_end, chunks);
  const bool is_number = error == std::errc() && end == name_end;
  if (!is_number || chunks < 1 || chunks > kMostChunks) return {name, 0};
  return {name.substr(0, slash), chunks};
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

Processor cpu_processor(const std::vector<int>& cpus, int chunks) {
  Processor processor{std::string(kCpuNamePrefix), "cpu", {}};
  const auto follows_previous = [&](int i) {
    return i > 0 && i < isize(cpus) && cpus[i] == cpus[i - 1] + 1;
  };

  // A run of consecutive CPUs is written as its first and last, joined by a dash.
  for (int i = 0; i < isize(cpus); ++i) {
    if (!follows_previous(i)) {
      processor.name += fmt::format("{}{}", i == 0 ? "" : ",", cpus[i]);
    } else if (!follows_previous(i + 1)) {
      processor.name += fmt::format("-{}", cpus[i]);
    }
    processor.units.push_back(fmt::format("{}{}", kCpuNamePrefix, cpus[i]));
  }
  if (chunks > 0) processor.name += fmt::format("/{}", chunks);
  return processor;
}

int chunks_of(const Processor& processor) { return split_chunks(processor.name).second; }

std::optional<std::vector<int>> parse_cpu_name(std::string_view name) {
  if (!name.starts_with(kCpuNamePrefix)) return std::nullopt;

  // Read one number at a time. If a dash came before it, also add the CPUs in between.
  std::vector<int> cpus;
  const char* const end = name.data() + split_chunks(name).first.size();
  char separator = ',';
  for (const char* at = name.data() + kCpuNamePrefix.size();; separator = *at++) {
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
  // A single CPU has only one spelling. If "cpu01" were accepted, two units could be the same CPU
  // without anything noticing that their processors overlap.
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

ThreadPriority priority_of_this_thread() {
  sched_param parameters{};
  ::sched_getparam(0, &parameters);
  return {::sched_getscheduler(0), parameters.sched_priority, ::getpriority(PRIO_PROCESS, 0)};
}

// The C library has no name for this call before 2.41.
void ask_for_a_short_time_slice() {
  constexpr uint64_t kShortestSliceNs = 100'000;
  struct {
    uint32_t size;
    uint32_t policy;
    uint64_t flags;
    int32_t nice;
    uint32_t real_time_priority;
    uint64_t slice_ns;
    uint64_t deadline_ns;
    uint64_t period_ns;
  } attributes{};

  if (::syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
  if (attributes.policy != SCHED_OTHER) return;
  attributes.slice_ns = kShortestSliceNs;
  ::syscall(SYS_sched_setattr, 0, &attributes, 0);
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
