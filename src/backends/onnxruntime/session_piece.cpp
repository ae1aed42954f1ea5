#include "backends/onnxruntime/session_piece.h"

#include "base/base.h"
#include "onnx/builtin.h"

namespace parapipe::ort {
namespace {

struct OrtNative final : NativeValue {
  explicit OrtNative(Owned<OrtValue> owned) : value(std::move(owned)) {}
  Owned<OrtValue> value;
};

/// A thread that calls ONNX Runtime remembers, across sessions, which threads of a pool it hands
/// work to first, and picks them arbitrarily at the start. If it picked one that a team declares
/// but never starts, it would compute everything by itself. One run on a pool of only the started
/// threads makes it pick those.
void prefer_started_threads(const Library& ort, const std::vector<int>& cpus) {
  constexpr size_t kBytesWorthDividing = 400'000;
  const Model model = convolution_chain(1, kBytesWorthDividing);
  const auto session = std::make_shared<Session>(ort, *model.onnx, SessionSettings{.cpus = cpus});
  as_function(session)(random_frame(model.inputs, {}, 0));
}

}  // namespace

SessionPiece::SessionPiece(std::shared_ptr<Session> session, SessionPorts ports)
    : session_(std::move(session)),
      ort_(session_->library()),
      ports_(std::move(ports)),
      run_options_(ort_.make(ort_.api.ReleaseRunOptions, ort_.api.CreateRunOptions)),
      input_values_(ports_.inputs.size()),
      output_values_(ports_.outputs.size()) {
  for (const std::string& name : ports_.inputs) input_names_.push_back(name.c_str());
  for (const std::string& name : ports_.outputs) output_names_.push_back(name.c_str());

  for (const auto& [name, tensor] : ports_.fixed_inputs) {
    fixed_values_.push_back(wrap(ort_, tensor));
    input_names_.push_back(name.c_str());
    input_values_.push_back(fixed_values_.back().get());
  }
}

void SessionPiece::run(std::span<const Value* const> inputs, std::span<Value* const> outputs) {
  ensure(inputs.size() == ports_.inputs.size() && outputs.size() == ports_.outputs.size(),
         "a value for each port");
  if (session_->team().must_steer_caller()) prefer_started_threads(ort_, session_->team().cpus());

  // ONNX Runtime writes into the outputs that it is given, and allocates those that are null.
  std::vector<Owned<OrtValue>> wrappers;
  wrappers.reserve(inputs.size() + outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) input_values_[i] = ort_value_of(*inputs[i], wrappers);
  for (size_t i = 0; i < outputs.size(); ++i) {
    output_values_[i] = outputs[i]->is_planned ? ort_value_of(*outputs[i], wrappers) : nullptr;
  }

  ort_.check(ort_.api.Run(session_->handle(), run_options_.get(), input_names_.data(),
                          input_values_.data(), input_values_.size(), output_names_.data(),
                          output_values_.size(), output_values_.data()));

  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i]->is_planned) *outputs[i] = adopt(output_values_[i]);
  }
}

void SessionPiece::cancel() { ort_.check(ort_.api.RunOptionsSetTerminate(run_options_.get())); }

/// A value that another engine made needs a wrapper, which is added to `wrappers`.
OrtValue* SessionPiece::ort_value_of(const Value& value,
                                     std::vector<Owned<OrtValue>>& wrappers) const {
  if (const auto* native = dynamic_cast<const OrtNative*>(value.native.get())) {
    return native->value.get();
  }
  return wrappers.emplace_back(wrap(ort_, value.tensor)).get();
}

/// Takes ownership of an output. A tensor of numbers can also be read by other backends, in place.
Value SessionPiece::adopt(OrtValue* output) const {
  const OrtApi& api = ort_.api;
  const auto native = std::make_shared<OrtNative>(Owned<OrtValue>(output, api.ReleaseValue));
  if (!ort_.get<int>(api.HasValue, output) || !ort_.get<int>(api.IsTensor, output)) {
    return {{}, native};
  }

  const auto described =
      ort_.make(api.ReleaseTensorTypeAndShapeInfo, api.GetTensorTypeAndShape, output);
  const DTypeInfo* type =
      find_dtype(ort_.get<ONNXTensorElementDataType>(api.GetTensorElementType, described.get()));
  if (type == nullptr) return {{}, native};

  const std::shared_ptr<void> elements(native, ort_.get<void*>(api.GetTensorMutableData, output));
  return {Tensor(type->type, shape_of(ort_, described.get()), elements), native};
}

FrameFunction as_function(const std::shared_ptr<Session>& session) {
  return [session, piece = std::make_shared<SessionPiece>(session)](const Frame& frame) {
    return run_alone(*piece, session->inputs(), session->outputs(), frame);
  };
}

}  // namespace parapipe::ort
