#include "backends/openvino/openvino.h"

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "backends/openvino/c_api.h"
#include "onnx/nodes.h"
#include "platform/cpus.h"

namespace parapipe {
namespace {

using openvino::Api;
using openvino::Dims;
using openvino::Object;

class Request final : public Piece {
 public:
  Request(const Api& api, Object compiled, const onnx::GraphProto& graph)
      : api_(api),
        compiled_(std::move(compiled)),
        request_(
            api.make("infer_request", "compiled_model_create_infer_request", compiled_.get())) {
    for (const auto& input : graph.input()) inputs_.push_back(describe("input", input));
    for (const auto& output : graph.output()) outputs_.push_back(describe("output", output));
  }

  void run(std::span<const Value* const> inputs, std::span<Value* const> outputs) override {
    if (cancelled_) fail("cancelled");
    for (size_t i = 0; i < inputs.size(); ++i) bind(inputs_[i], inputs[i]->tensor);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs_[i].is_fixed) bind(outputs_[i], room_for(*outputs[i], outputs_[i].type));
    }
    api_.call("infer_request_infer", request_.get());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!outputs_[i].is_fixed) fetch(outputs_[i], *outputs[i]);
    }
  }

  void cancel() override { cancelled_ = true; }

 private:
  struct Port {
    Object handle;
    int element_type;
    TensorType type;
    bool is_fixed;
  };

  Port describe(const std::string& side, const onnx::ValueInfoProto& value) const {
    const std::string getter = fmt::format("compiled_model_{}_by_name", side);
    Port port{api_.make("output_const_port", getter.c_str(), compiled_.get(), value.name().c_str()),
              0, tensor_type_of(value.type()).value(), false};
    api_.call("port_get_element_type", port.handle.get(), &port.element_type);
    Dims dims{};
    if (api_.function<int(void*, Dims*)>("const_port_get_shape")(port.handle.get(), &dims) == 0) {
      port.type.shape = take(dims);
      port.is_fixed = true;
    }
    return port;
  }

  Shape take(Dims& dims) const {
    Shape shape(dims.sizes, dims.sizes + dims.rank);
    api_.call("shape_free", &dims);
    return shape;
  }

  void bind(const Port& port, const Tensor& tensor) const {
    const Dims dims{isize(tensor.shape()), const_cast<int64_t*>(tensor.shape().data())};
    const Object wrapped =
        api_.make("tensor", "tensor_create_from_host_ptr", port.element_type, dims, tensor.data());
    api_.call("infer_request_set_tensor_by_const_port", request_.get(), port.handle.get(),
              wrapped.get());
  }

  void fetch(const Port& port, Value& output) const {
    const Object made = api_.make("tensor", "infer_request_get_tensor_by_const_port",
                                  request_.get(), port.handle.get());
    Dims dims{};
    void* elements = nullptr;
    api_.call("tensor_get_shape", made.get(), &dims);
    const Tensor room = room_for(output, {port.type.type, take(dims)});
    if (room.size() == 0) return;
    api_.call("tensor_data", made.get(), &elements);
    std::memcpy(room.data(), elements, room.byte_size());
  }

  const Api& api_;
  Object compiled_;
  Object request_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::atomic<bool> cancelled_ = false;
};

class OpenVino final : public Backend {
 public:
  explicit OpenVino(const std::string& library) : api_(library) {}

  std::string version() const override {
    openvino::Version version{};
    api_.call("get_openvino_version", &version);
    std::string build = version.build;
    api_.function<void(openvino::Version*)>("version_free")(&version);
    return build.substr(0, build.find('-'));
  }

  /// Its threads cannot be pinned to a team, so the only team offered is that of all cores.
  std::vector<Processor> offer(const std::vector<Processor>& cpus) override {
    const Processor& all =
        *std::ranges::max_element(cpus, {}, [](auto& p) { return p.units.size(); });
    std::vector<Processor> offered;
    for (const std::string& device : devices()) {
      if (device != "CPU") {
        std::string unit = device;
        std::ranges::transform(unit, unit.begin(), [](unsigned char c) { return std::tolower(c); });
        offered.push_back(
            driven_by("openvino", device, {unit, unit.substr(0, unit.find('.')), {unit}}));
        continue;
      }
      for (const Processor& cpu : cpus) {
        if (cpu.units.size() == 1 || &cpu == &all)
          offered.push_back(driven_by("openvino", device, cpu));
      }
    }
    return offered;
  }

  std::unique_ptr<Piece> compile(const OnnxModel& piece, const Processor& processor,
                                 const std::vector<bool>&) override {
    const std::string device = processor.engine.device.empty() ? "CPU" : processor.engine.device;
    std::map<std::string, std::string> options = processor.engine.options;
    options.emplace("PERFORMANCE_HINT", "LATENCY");
    // An NPU has no float32, so naming one asks for less.
    if (!device.starts_with("NPU")) options.emplace("INFERENCE_PRECISION_HINT", "f32");
    if (device == "CPU") {
      options.emplace("INFERENCE_NUM_THREADS", std::to_string(processor.units.size()));
      options.emplace("ENABLE_CPU_PINNING", "NO");
    }
    void* core = open_core(device, options);
    const std::string bytes = self_contained(piece).SerializeAsString();
    const Object model = api_.make("model", "core_read_model_from_memory_buffer", core,
                                   bytes.data(), bytes.size(), static_cast<void*>(nullptr));
    void* compiled = nullptr;
    api_.check(api_.function<int(void*, void*, const char*, size_t, void**, ...)>(
        "core_compile_model")(core, model.get(), device.c_str(), 0, &compiled));
    return std::make_unique<Request>(api_, api_.own("compiled_model", compiled),
                                     piece.proto.graph());
  }

 private:
  std::vector<std::string> devices() {
    openvino::Names found{};
    api_.call("core_get_available_devices", open_core("", {}), &found);
    std::vector<std::string> names(found.names, found.names + found.count);
    api_.function<void(openvino::Names*)>("available_devices_free")(&found);
    return names;
  }

  /// A core for each set of options, kept for good.
  void* open_core(const std::string& device, const std::map<std::string, std::string>& options) {
    const std::scoped_lock lock(mutex_);
    auto found = cores_.find({device, options});
    if (found == cores_.end()) {
      Object core = api_.make("core", "core_create");
      for (const auto& [key, value] : options) {
        try {
          api_.check(api_.function<int(void*, const char*, ...)>("core_set_property")(
              core.get(), device.c_str(), key.c_str(), value.c_str(), nullptr));
        } catch (const RunError& error) {
          refuse("the option {} = {} of device {}: {}", key, value, device, error.what());
        }
      }
      found = cores_.emplace(std::pair(device, options), std::move(core)).first;
    }
    return found->second.get();
  }

  Api api_;
  std::mutex mutex_;
  std::map<std::pair<std::string, std::map<std::string, std::string>>, Object> cores_;
};

}  // namespace

std::unique_ptr<Backend> open_openvino() {
  const char* chosen = std::getenv("PARAPIPE_OPENVINO_LIBRARY");
  try {
    return std::make_unique<OpenVino>(chosen != nullptr && *chosen != '\0' ? chosen
                                                                           : "libopenvino_c.so");
  } catch (const InputError& error) {
    refuse("{}; name its C library in PARAPIPE_OPENVINO_LIBRARY", error.what());
  }
}

}  // namespace parapipe
