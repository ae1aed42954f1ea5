#include "backends/ncnn/module/loops.h"

#include <utility>

namespace parapipe::ncnn_module {
namespace {

/// With more, a loop ends more evenly. Each costs some tens of nanoseconds.
constexpr int kChunksForEachMember = 8;

/// What the body of a loop may ask about.
struct Position {
  int chunk = 0;
  int chunks = 1;
  int member = 0;
};

struct Loop {
  void (*body)(void*);
  void* data;
  int chunks;
};

thread_local layers::Team* team_of_this_thread = nullptr;
thread_local Position position;

/// A loop inside the body is run by the same thread alone.
void run_chunk(void* loop, int chunk, int member) {
  const auto& [body, data, chunks] = *static_cast<const Loop*>(loop);
  layers::Team* const team = std::exchange(team_of_this_thread, nullptr);
  const Position outer = std::exchange(position, {chunk, chunks, member});
  body(data);
  position = outer;
  team_of_this_thread = team;
}

/// With no team, this thread runs the whole loop as one chunk.
void run_loop(void (*body)(void*), void* data, layers::Team* team) {
  Loop loop{body, data, team == nullptr ? 1 : kChunksForEachMember * team->size()};
  if (team == nullptr) return run_chunk(&loop, 0, 0);
  team->share_out(loop.chunks, run_chunk, &loop);
}

}  // namespace

LoopsOnTeam::LoopsOnTeam(layers::Team& team) {
  team_of_this_thread = team.size() > 1 ? &team : nullptr;
}

LoopsOnTeam::~LoopsOnTeam() { team_of_this_thread = nullptr; }

void share_iterations(int count, const std::function<void(int)>& body) {
  auto run_share = [&] {
    const auto start_of = [&](int64_t chunk) { return chunk * count / position.chunks; };
    for (int64_t i = start_of(position.chunk); i < start_of(position.chunk + 1); ++i) {
      body(static_cast<int>(i));
    }
  };
  const auto call = [](void* share) { (*static_cast<decltype(run_share)*>(share))(); };
  run_loop(call, &run_share, team_of_this_thread);
}

// GCC and the linker decide these names.
// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier)
extern "C" {

// A kernel has scratch memory for as many members as it asks for threads.
void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned /*flags*/) {
  layers::Team* const team = team_of_this_thread;
  const bool is_shared = team != nullptr && std::cmp_greater_equal(threads, team->size());
  run_loop(body, data, is_shared ? team : nullptr);
}

int omp_get_thread_num() { return position.chunk; }
int omp_get_num_threads() { return position.chunks; }

// ncnn has wrappers for these, which its kernels do not call.
int omp_get_dynamic() { return 0; }
void omp_set_dynamic(int /*is_dynamic*/) {}
void omp_set_num_threads(int /*threads*/) {}

// Kernels choose their scratch memory by ncnn::get_omp_thread_num(), and the linker's --wrap sends
// those calls here. They must get the member, because two chunks may run at the same time only on
// different members, and there is no scratch memory for each chunk.
int __wrap__ZN4ncnn18get_omp_thread_numEv() { return position.member; }

}  // extern "C"
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)

}  // namespace parapipe::ncnn_module
