// What passes between parapipe and its module for Arm Compute Library. The module is a library of
// its own, so that parapipe starts on a machine without that one.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace parapipe::acl {

/// Batch, channels, rows and columns. A matrix has one row and one column.
using ImageShape = std::array<int64_t, 4>;

struct Layer {
  enum class Kind { kConvolution, kMaxPool, kAveragePool, kConcat, kAdd, kClamp };
  Kind kind;
  /// Positions in Network::images.
  std::vector<int> inputs;
  int output = 0;
  /// Rows, then columns.
  std::array<int64_t, 2> kernel{1, 1};
  std::array<int64_t, 2> strides{1, 1};
  std::array<int64_t, 2> dilations{1, 1};
  /// Top, left, bottom, right.
  std::array<int64_t, 4> pads{};
  bool rounds_up = false;
  bool counts_pads = false;
  /// By output channel, row, column and input channel.
  std::vector<float> weights;
  std::vector<float> bias;
  /// The result is clamped to these.
  float least = -std::numeric_limits<float>::infinity();
  float most = std::numeric_limits<float>::infinity();

  bool clamps() const {
    return least > std::numeric_limits<float>::lowest() || most < std::numeric_limits<float>::max();
  }
};

struct Network {
  std::vector<ImageShape> images;
  std::vector<Layer> layers;
  std::vector<int> inputs;
  std::vector<int> outputs;
};

/// An image on the host, with its channels first, or else one on the GPU.
struct Port {
  float* host = nullptr;
  std::shared_ptr<void> device;
};

/// The module's methods throw std::exception.
class Program {
 public:
  virtual ~Program() = default;
  /// Fills each output that has host memory, and leaves the others on the device. It returns once
  /// the device has finished.
  virtual void run(std::span<const Port> inputs, std::span<Port> outputs) = 0;
};

class Module {
 public:
  virtual ~Module() = default;
  virtual std::string version() const = 0;
  /// Whether OpenCL finds a device, and that is a GPU.
  virtual bool has_gpu() = 0;
  /// The caller computes on the first CPU, and the others have a pinned thread each.
  virtual std::unique_ptr<Program> compile_neon(const Network& network,
                                                const std::vector<int>& cpus) = 0;
  virtual std::unique_ptr<Program> compile_opencl(const Network& network) = 0;
};

}  // namespace parapipe::acl

/// The module's one export.
extern "C" parapipe::acl::Module* parapipe_acl_module();
