// Running a session as a piece.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/inspector.h"
#include "backends/onnxruntime/session.h"
#include "backends/piece.h"

namespace parapipe::ort {

/// How a piece's ports map to a session that may hold other pieces too.
struct SessionPorts {
  /// The session's names for the piece's inputs and outputs, in the piece's order.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;

  /// Values for the session's other inputs, which are the same in every run.
  Frame fixed_inputs;
};

/// Holds what one caller of a session needs, so that lanes can share the session itself.
class SessionPiece final : public Piece {
 public:
  SessionPiece(std::shared_ptr<Session> session, SessionPorts ports);

  /// The piece that is the whole of the session's graph.
  explicit SessionPiece(const std::shared_ptr<Session>& session)
      : SessionPiece(session, {session->inputs(), session->outputs()}) {}

  void run(std::span<const Value* const> inputs, std::span<Value* const> outputs) override;
  void cancel() override;
  AfterFork after_fork() const override { return session_->after_fork(); }

 private:
  OrtValue* ort_value_of(const Value& value, std::vector<Owned<OrtValue>>& wrappers) const;
  Value adopt(OrtValue* output) const;

  std::shared_ptr<Session> session_;
  const Library& ort_;
  SessionPorts ports_;
  Owned<OrtRunOptions> run_options_;

  // The arguments of ONNX Runtime's Run, kept to save allocating them. The fixed inputs come last.
  std::vector<const char*> input_names_;
  std::vector<const char*> output_names_;
  std::vector<OrtValue*> input_values_;
  std::vector<OrtValue*> output_values_;

  std::vector<Owned<OrtValue>> fixed_values_;
};

/// The whole session as a function of a frame.
FrameFunction as_function(const std::shared_ptr<Session>& session);

}  // namespace parapipe::ort
