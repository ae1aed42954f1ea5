// What a model takes to load and to run, in time and in memory. It is measured once, on the
// reference engine at its default settings, and every later step is estimated from it. That is how
// tuning knows what will fit before it tries.
#pragma once

#include "formats/plan.h"
#include "onnx/model.h"

namespace parapipe {

struct Footprint {
  double load_ms = 0;

  /// A frame's time on all cores, and an estimate of its time on the fastest one alone.
  double frame_ms = 0;
  double core_frame_ms = 0;

  /// The most that loading adds to the process's memory, and what stays of that.
  double loading_mb = 0;
  double loaded_mb = 0;

  /// What running a frame adds, its outputs included.
  double running_mb = 0;

  /// Of the tensors between operators, once it is known.
  double largest_tensor_mb = kInfinity;

  /// By operator, the largest of those tensors that it reads or writes. It is empty until known.
  std::vector<double> operator_tensor_mb;

  /// The sizes of one frame's inputs and outputs.
  double inputs_mb = 0;
  double outputs_mb = 0;

  /// The peak memory of a program that only loads the model and runs it.
  double plain_peak_mb() const;
};

double weights_mb(const Model& model);
double frame_mb(const Frame& frame);

/// By operator, the weights that it reads, and the most that an engine's own form of those takes.
struct OperatorWeights {
  double given_mb = 0;
  double prepared_mb = 0;

  /// The first operator that reads the same weights, as when several cameras share a network.
  int first_reader = kNone;
};
std::vector<OperatorWeights> weights_of_operators(const Model& model);

/// An estimate of what one copy of the model's graph takes, without its weights.
double graph_mb(const Model& model);

/// Whether each of the plan's lanes is one task.
bool is_uncut(const Plan& plan);

/// The most that two tensors between operators take.
double two_largest_tensors_mb(const Footprint& footprint);

/// What the plan's frames in flight add to the process's memory.
double memory_to_run_mb(const Footprint& footprint, const Plan& plan);

/// The most that compiling the plan and then running it add to the process's memory. Compiling
/// takes less if the plan `is_lowered` already.
double memory_to_load_mb(const Footprint& footprint, const Model& model, const Plan& plan,
                         bool is_lowered);

/// The time that compiling the plan is expected to take.
double time_to_load_ms(const Footprint& footprint, const Plan& plan, bool is_lowered);

}  // namespace parapipe
