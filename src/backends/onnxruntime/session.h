#pragma once

#include <string>
#include <vector>

#include "backends/engine.h"
#include "backends/onnxruntime/library.h"
#include "backends/onnxruntime/team.h"
#include "onnx/onnx_model.h"

namespace parapipe::ort {

struct SessionSettings {
  /// Leaves every setting as ONNX Runtime's users get it, and ignores the others here.
  bool defaults = false;
  bool optimise = false;
  /// Without `optimise`: only the optimisations that need no knowledge of the CPU.
  bool fold_constants = false;
  /// The caller computes on the first; each of the others gets a pinned thread.
  std::vector<int> cpus;
  /// As in Team.
  int parts = 0;
  /// If set, this processor's provider runs every node, in place of the CPU.
  const Processor* provider = nullptr;
  /// With `provider`: the nodes that it does not take go to the CPU, rather than fail.
  bool may_fall_back = false;
  /// If set, it gets every message that ONNX Runtime logs. It must outlive the session.
  std::vector<std::string>* log = nullptr;
  /// False for a session that is made only to see what ONNX Runtime makes of the graph.
  bool for_speed = true;
  /// If set, the optimised model is written here, with its weights beside it.
  Path save_as;
  /// If set, the profiler runs and writes to a file whose name starts so.
  Path profile_prefix;
};

/// One ONNX Runtime session. Its ports are the graph's inputs and outputs. Throws RunError.
class Session final : public Piece {
 public:
  Session(const Library& library, const OnnxModel& model, const SessionSettings& settings);

  ~Session() override;

  void run(std::span<const Value* const> inputs, std::span<Value* const> outputs) override;
  void cancel() override;

  /// The type that ONNX Runtime inferred for an output, with the sizes that it knows.
  onnx::TypeProto output_type(int index) const;
  /// The same for all outputs that are tensors of numbers.
  FixedTypes output_types() const;
  /// Stops the profiler and returns its file.
  Path end_profile();

 private:
  Value adopt(OrtValue* output) const;
  /// Returns the values that ONNX Runtime copies, which need last only until the session is made.
  std::vector<Owned<OrtValue>> add_weights(const OnnxModel& model, const SessionSettings& settings,
                                           OrtSessionOptions* options);

  const Library& ort_;
  Team team_;
  std::vector<Tensor> weights_;
  std::vector<Owned<OrtValue>> weight_values_;
  Owned<OrtSession> session_;
  Owned<OrtRunOptions> run_options_;
  std::vector<std::string> names_;  // inputs, then outputs
  int input_count_;
  bool is_for_speed_;
  std::vector<const char*> name_pointers_;
  // Kept between runs, to save allocating them.
  std::vector<Owned<OrtValue>> wrapped_;
  std::vector<OrtValue*> values_;
};

/// It points into the tensor, which must outlive it.
std::shared_ptr<const NativeValue> native_form(const Library& library, const Tensor& tensor);

}  // namespace parapipe::ort
