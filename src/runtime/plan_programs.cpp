#include "runtime/plan_programs.h"

#include "base/text.h"
#include "base/warning.h"
#include "onnx/divide.h"
#include "platform/cpus.h"

namespace parapipe {
namespace {

/// Throws InputError unless the compiler's model divides as the lane's splits need.
void require_same_divisions(Compiler& compiler, const PlanScope& scope, const Lane& lane) {
  if (lane.splits.empty()) return;

  const std::vector<Divisibility> divides =
      find_divisions(compiler.model(), *compiler.fixed_types());
  for (const Split& split : lane.splits) {
    const Division& planned = *scope.divides[split.op].along(split.axis);
    const Division* now = divides[split.op].along(split.axis);
    if (now == nullptr || now->size != planned.size || now->step != planned.step) {
      refuse("operator '{}' can be split only if the defaults are constant",
             scope.operator_names[split.op]);
    }
  }
}

/// A program for the lane in which one task computes the whole model, and the others nothing. That
/// is the task with the most cores, and it holds them while it runs.
Program compile_uncut(Compiler& compiler, const PlanScope& scope, const Lane& lane,
                      int lane_number) {
  const auto processor_of = [&](int task) -> const Processor& {
    return scope.processors[lane.tasks[task].processor];
  };
  const auto core_count = [&](int task) { return cpus_of(processor_of(task)).size(); };
  const int task = std::ranges::max(indices(isize(lane.tasks)), {}, core_count);

  std::vector<int> cpus = cpus_of(processor_of(task));
  if (cpus.empty()) cpus = {leading_cpu(processor_of(task))};
  Program program = compiler.compile(uncut_lane(scope.dag, 0), {cpu_processor(cpus)}, lane_number);

  for (Step& step : program.steps) step.task = task;
  for (Source& output : program.outputs) {
    if (output.task != kNone) output.task = task;
  }
  return program;
}

}  // namespace

Programs compile_plan(Compiler& compiler, const PlanScope& scope, const Plan& plan) {
  Programs programs;
  programs.reserve(plan.lanes.size());
  for (const Lane& lane : plan.lanes) {
    programs.push_back(compiler.compile(lane, scope.processors, isize(programs)));
  }
  return programs;
}

Programs compile_for_fed_defaults(const Compiler& compiler, const PlanScope& scope,
                                  const Plan& plan, const std::vector<std::string>& fed) {
  Compiler with_fed = compiler.for_model(with_defaults_fed(compiler.model(), fed));

  // These programs take turns with the plan's others, so their lanes need seeds of their own.
  DigestBuilder names;
  for (const std::string& name : fed) names.add(name);
  constexpr int kLaneNumbers = 1 << 29;
  int lane_number = kLaneNumbers + static_cast<int>(names.result().low % kLaneNumbers);

  Programs programs;
  for (const Lane& lane : plan.lanes) {
    ++lane_number;
    try {
      require_same_divisions(with_fed, scope, lane);
      programs.push_back(with_fed.compile(lane, scope.processors, lane_number));
    } catch (const InputError& error) {
      programs.push_back(compile_uncut(with_fed, scope, lane, lane_number));
      warn_once("fed defaults", fmt::format("frames that feed {} run uncut on the CPU: {}",
                                            quoted_list(fed), error.what()));
    }
  }
  return programs;
}

CompilerSource source_in_memory(const Compiler& compiler) {
  const auto held = std::make_shared<const Compiler>(compiler.for_model(compiler.model()));
  return [held] { return held->for_model(held->model()); };
}

std::shared_ptr<const Programs> programs_for_child(std::shared_ptr<const Programs> parents,
                                                   const PlanScope& scope, const Plan& plan,
                                                   const CompilerSource& compilers) {
  AfterFork worst = AfterFork::kWorks;
  for (int lane = 0; lane < isize(plan.lanes); ++lane) {
    for (const Step& step : parents->at(lane).steps) {
      worst = std::max(worst, step.piece->after_fork());
      if (worst != AfterFork::kLost) continue;
      fail(
          "the runner was loaded before a fork, and processor '{}' cannot be used in a forked "
          "child; fork before loading any plan, or use multiprocessing's 'spawn'",
          scope.processors[plan.lanes[lane].tasks[step.task].processor].name);
    }
  }
  if (worst == AfterFork::kWorks) return parents;

  try {
    Compiler compiler = compilers();
    return std::make_shared<Programs>(compile_plan(compiler, scope, plan));
  } catch (const InputError& error) {
    if (worst == AfterFork::kMustBeCompiledAgain) {
      fail("after a fork, the plan must be compiled again: {}", error.what());
    }
    warn_once("fork", fmt::format("after the fork, each team computes on one core, and random "
                                  "nodes repeat the parent's numbers: {}",
                                  error.what()));
    return parents;
  }
}

}  // namespace parapipe
