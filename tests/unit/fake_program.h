// Programs with no engine behind them, for testing the runtime alone.
#pragma once

#include <functional>

#include "compiler/program.h"
#include "formats/plan.h"
#include "onnx/model.h"
#include "onnx/onnx_model.h"
#include "platform/cpus.h"

namespace parapipe {

inline Frame number_frame(int64_t number) {
  const Tensor x(DType::kInt64, {2});
  x.data<int64_t>()[0] = x.data<int64_t>()[1] = number;
  return {{"x", x}};
}

/// A model over this graph in which every operator's result is an output. A value is a pair: the
/// frame's number, and a hash of all that the operator read.
inline Model fake_model(const Dag& dag) {
  Model model{.onnx = std::make_shared<OnnxModel>(), .inputs = {{"x", DType::kInt64}}, .dag = dag};
  for (int op = 0; op < dag.size(); ++op) {
    model.operators.push_back({.name = std::to_string(op)});
    model.outputs.push_back(std::to_string(op));
  }
  return model;
}

inline int64_t mixed(int64_t so_far, int64_t input) { return (31 * so_far + input) % 1'000'003; }

inline std::vector<int64_t> expected_hashes(const Dag& dag, int64_t number) {
  std::vector<int64_t> hashes;
  for (int op = 0; op < dag.size(); ++op) {
    int64_t hash = mixed(op, number);
    for (const Arc& arc : dag.predecessors(op)) hash = mixed(hash, hashes[arc.node]);
    hashes.push_back(hash);
  }
  return hashes;
}

/// Processors over any number of units, which take the real CPUs by turns.
inline PlanScope fake_scope(const Model& model, const std::vector<std::vector<int>>& processors) {
  std::vector<Processor> named;
  for (const std::vector<int>& units : processors) {
    Processor& processor = named.emplace_back(Processor{fmt::format("p{}", named.size())});
    for (const int unit : units) processor.units.push_back(std::to_string(unit));
  }
  PlanScope scope(model.operator_names(), model.dag, named);
  const std::vector<int> cpus = allowed_cpus();
  for (int p = 0; p < isize(processors); ++p) {
    scope.processors[p].units = cpu_processor({cpus[processors[p][0] % cpus.size()]}).units;
  }
  return scope;
}

/// Called on the worker as each task starts.
using TaskHook = std::function<void(const Task& task, int64_t number)>;

class FakePiece final : public Piece {
 public:
  FakePiece(Dag dag, Task task, PiecePorts ports, TaskHook hook)
      : dag_(std::move(dag)),
        task_(std::move(task)),
        ports_(std::move(ports)),
        hook_(std::move(hook)) {}

  void run(std::span<const Value* const> inputs, std::span<Value* const> outputs) override {
    const int64_t number = inputs[0]->tensor.data<int64_t>()[0];
    if (hook_) hook_(task_, number);

    std::map<int, int64_t> hashes;
    for (int i = 1; i < isize(inputs); ++i) {
      hashes[std::stoi(ports_.inputs[i].tensor)] = inputs[i]->tensor.data<int64_t>()[1];
    }
    for (int i = 0; i < isize(outputs); ++i) {
      const int op = task_.operators[i];
      int64_t hash = mixed(op, number);
      for (const Arc& arc : dag_.predecessors(op)) hash = mixed(hash, hashes.at(arc.node));
      outputs[i]->tensor = number_frame(number).at("x");
      outputs[i]->tensor.data<int64_t>()[1] = hashes[op] = hash;
    }
  }
  void cancel() override {}

 private:
  Dag dag_;
  Task task_;
  PiecePorts ports_;
  TaskHook hook_;
};

inline Program fake_program(const Dag& dag, const Lane& lane, const TaskHook& hook) {
  const std::vector<int> task_of = task_of_each_operator(lane.tasks, dag.size());
  Program program;
  for (int t = 0; t < isize(lane.tasks); ++t) {
    PiecePorts ports{{{kNone, "x"}}, {}};
    for (const int op : lane.tasks[t].operators) {
      ports.outputs.push_back(std::to_string(op));
      for (const Arc& arc : dag.predecessors(op)) {
        if (task_of[arc.node] != t)
          intern(ports.inputs, {task_of[arc.node], std::to_string(arc.node)});
      }
    }
    program.steps.push_back(
        {t, ports, std::make_unique<FakePiece>(dag, lane.tasks[t], ports, hook)});
  }
  for (int op = 0; op < dag.size(); ++op)
    program.outputs.push_back({task_of[op], std::to_string(op)});
  return program;
}

inline std::vector<Program> fake_programs(const Dag& dag, const std::vector<Lane>& lanes,
                                          const TaskHook& hook) {
  std::vector<Program> programs;
  programs.reserve(lanes.size());
  for (const Lane& lane : lanes) programs.push_back(fake_program(dag, lane, hook));
  return programs;
}

}  // namespace parapipe
