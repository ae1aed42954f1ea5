#include "schedule/copies.h"

#include <cstdint>
#include <map>
#include <span>
#include <tuple>

namespace parapipe {
namespace {

/// The first operator of a task that reads some copy.
struct CopyRead {
  int task;
  int reader;
  double bytes;
};

/// The tasks of one engine that read one copy, in listed order.
using CopyReads = std::vector<CopyRead>;

/// In the order of their first tasks.
std::vector<CopyReads> reads_of_each_copy(const GraphWithParts& graph,
                                          const std::vector<Task>& tasks) {
  std::vector<EngineChoice> engines;
  std::map<std::tuple<int, int, int, Span>, int> position_of;
  std::vector<CopyReads> all;
  for (int task = 0; task < isize(tasks); ++task) {
    const int engine = intern(engines, graph.scope.processors[tasks[task].processor].engine);
    for (const int reader : tasks[task].operators) {
      for (const CopiedTensor& copy : graph.copies[reader]) {
        const auto [entry, is_new] =
            position_of.try_emplace({engine, copy.source, copy.axis, copy.span}, isize(all));
        CopyReads& reads = is_new ? all.emplace_back() : all[entry->second];
        if (is_new || reads.back().task != task) reads.push_back({task, reader, copy.bytes});
      }
    }
  }
  return all;
}

/// A set of copies, with a bit for each of a batch.
using CopyBits = uint64_t;

/// Adds to `bytes` the reads whose tasks follow no other reader of the same copy. A search of the
/// graph for each read would take quadratic time, so one pass over the tasks from the batch's first
/// reader to its last carries all its copies forwards.
void charge_unsupplied_reads(std::span<const CopyReads> batch, const Dag& dependencies,
                             std::vector<double>& bytes) {
  const int first = batch.front().front().task;
  int last = first;
  for (const CopyReads& reads : batch) last = std::max(last, reads.back().task);

  // By task, counted from `first`: the copies that it reads, and those that earlier tasks give it.
  std::vector<CopyBits> read(last - first + 1, 0);
  std::vector<CopyBits> supplied(read.size(), 0);
  for (int copy = 0; copy < isize(batch); ++copy) {
    for (const CopyRead& one : batch[copy]) read[one.task - first] |= CopyBits{1} << copy;
  }
  for (int task = first; task <= last; ++task) {
    const CopyBits held = read[task - first] | supplied[task - first];
    for (const Arc& arc : dependencies.successors(task)) {
      if (arc.node > last) break;
      supplied[arc.node - first] |= held;
    }
  }

  for (int copy = 0; copy < isize(batch); ++copy) {
    for (const CopyRead& one : batch[copy]) {
      if ((supplied[one.task - first] >> copy & 1) == 0) bytes[one.reader] += one.bytes;
    }
  }
}

}  // namespace

std::vector<double> bytes_copied_once(const GraphWithParts& graph) {
  std::vector<double> bytes(graph.copies.size(), 0);
  for (int reader = 0; reader < isize(bytes); ++reader) {
    for (const CopiedTensor& copy : graph.copies[reader]) {
      if (copy.is_first_read) bytes[reader] += copy.bytes;
    }
  }
  return bytes;
}

std::vector<double> bytes_copied_per_task(const GraphWithParts& graph,
                                          const std::vector<Task>& tasks) {
  constexpr size_t kBatch = std::numeric_limits<CopyBits>::digits;
  const Dag dependencies = task_graph(tasks, graph.scope.dag);
  const std::vector<CopyReads> copies = reads_of_each_copy(graph, tasks);

  std::vector<double> bytes(graph.copies.size(), 0);
  for (size_t begin = 0; begin < copies.size(); begin += kBatch) {
    const size_t count = std::min(kBatch, copies.size() - begin);
    charge_unsupplied_reads(std::span(copies).subspan(begin, count), dependencies, bytes);
  }
  return bytes;
}

}  // namespace parapipe
