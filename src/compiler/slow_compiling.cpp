// The part of the compiler that knows which tasks' pieces are kept, and what the others would cost.
#include "compiler/compiler.h"
#include "formats/parts.h"

namespace parapipe {
namespace {

std::vector<int> sorted(std::vector<int> operators) {
  std::ranges::sort(operators);
  return operators;
}

}  // namespace

void Compiler::expect_many_plans() {
  expects_many_plans_ = true;
  if (!kept_) kept_ = std::make_shared<KeptPieces>();
}

double Compiler::slow_compiling_ms(int nodes, const Processor& processor) const {
  return kept_ ? kept_->expected_ms(processor.engine, nodes) : 0;
}

double Compiler::slow_compiling_ms(const std::vector<int>& operators,
                                   const Processor& processor) const {
  if (kept_tasks_.contains({processor.name, sorted(operators)})) return 0;
  int nodes = 0;
  for (const int op : operators) nodes += isize(model_.operators[op].nodes);
  return slow_compiling_ms(nodes, processor);
}

double Compiler::slow_compiling_ms(const Lane& lane,
                                   const std::vector<Processor>& processors) const {
  const std::vector<int> behind = operators_behind(isize(model_.operators), lane.splits);
  double total_ms = 0;
  for (const Task& task : lane.tasks) {
    if (!abilities(processors[task.processor].engine).compiles_slowly) continue;
    std::vector<int> operators = task.operators;
    for (int& op : operators) op = behind[op];
    total_ms += slow_compiling_ms(operators, processors[task.processor]);
  }
  return total_ms;
}

bool Compiler::release_kept_pieces() {
  if (!kept_ || !kept_->release_unused()) return false;
  kept_tasks_.clear();
  return true;
}

void Compiler::note_kept(const std::vector<int>& operators, const Processor& processor) {
  if (!kept_ || !abilities(processor.engine).compiles_slowly) return;
  kept_tasks_.emplace(processor.name, sorted(operators));
}

}  // namespace parapipe
