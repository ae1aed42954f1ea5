// One ONNX Runtime session: a loaded graph, with its weights and its threads.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/onnxruntime/library.h"
#include "backends/onnxruntime/team.h"
#include "backends/piece.h"
#include "formats/plan_scope.h"
#include "onnx/model.h"
#include "onnx/onnx_model.h"

namespace parapipe::ort {

struct SessionSettings {
  /// Leaves every setting as ONNX Runtime's own users get it, and ignores the others here.
  bool defaults = false;

  /// Applies all of ONNX Runtime's optimisations, those for this CPU included.
  bool optimise = false;

  /// Without `optimise`, applies only the optimisations that need no knowledge of the CPU.
  bool fold_constants = false;

  /// The cores to compute on, and the chunks into which they divide an operator. See Team.
  std::vector<int> cpus;
  int chunks = 0;

  /// Shares the packed form of MatMul's weights with other sessions that ask for this. The session
  /// then holds the originals too, so it saves memory only when there are several.
  bool shares_packed_weights = false;

  /// If set, this processor's provider runs every node in place of the CPU.
  const Processor* provider = nullptr;

  /// With `provider`, lets the nodes that it does not take go to the CPU rather than fail.
  bool may_fall_back = false;

  /// If set, it gets every message that ONNX Runtime logs. It must outlive the session.
  std::vector<std::string>* log = nullptr;

  /// False for a session that is made only to see what ONNX Runtime makes of the graph.
  bool for_speed = true;

  /// ONNX Runtime looks for an earlier buffer for each tensor. Where sizes are unknown it finds
  /// none, in a time that grows with the square of the number of nodes. Not looking costs a thread.
  bool looks_for_buffers = true;

  /// If set, the locations of external data are relative to this folder.
  Path external_data_folder;

  /// If set, the optimised model is written here, with its weights beside it.
  Path save_as;

  /// If set, the profiler runs, and writes to a file whose name starts with this.
  Path profile_prefix;
};

/// SessionPiece runs it. Several threads may do so at once if it has no team. Throws RunError.
class Session {
 public:
  Session(const Library& library, const OnnxModel& model, const SessionSettings& settings);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  const Library& library() const { return ort_; }
  OrtSession* handle() const { return session_.get(); }
  const Team& team() const { return team_; }
  AfterFork after_fork() const { return after_fork_; }

  /// The names of the graph's inputs and outputs, in order.
  const std::vector<std::string>& inputs() const { return inputs_; }
  const std::vector<std::string>& outputs() const { return outputs_; }

  /// The type that ONNX Runtime inferred for an output, with the sizes that it knows.
  onnx::TypeProto output_type(int index) const;

  /// The same for all the outputs that are tensors of numbers.
  FixedTypes output_types() const;

  /// Stops the profiler and returns its file.
  Path end_profile();

 private:
  std::vector<Owned<OrtValue>> add_weights(const OnnxModel& model, const SessionSettings& settings,
                                           OrtSessionOptions* options);

  // The session is declared after all that it uses, so that it is destroyed first.
  const Library& ort_;
  Team team_;
  std::vector<Tensor> weights_;
  std::vector<Owned<OrtValue>> weight_values_;
  std::shared_ptr<void> packed_weights_;
  Owned<OrtSession> session_;

  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
  bool trims_heap_;
  AfterFork after_fork_;
};

/// ONNX Runtime's view of a tensor's memory, which must outlive it.
Owned<OrtValue> wrap(const Library& ort, const Tensor& tensor);

/// The sizes in ONNX Runtime's description of a tensor, with -1 for each that is open.
Shape shape_of(const Library& ort, const OrtTensorTypeAndShapeInfo* tensor);

}  // namespace parapipe::ort
