// The interface between parapipe and its module for Arm Compute Library. The module is a separate
// shared library that is loaded on demand, so that parapipe also starts on a machine that lacks Arm
// Compute Library. Only standard C++ types pass between the two.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace parapipe::acl {

/// The sizes of an image: batch, channels, rows and columns. A matrix is an image of one pixel.
using ImageShape = std::array<int64_t, 4>;

/// One step of a network. Each kind uses only the fields that apply to it.
struct Layer {
  enum class Kind { kConvolution, kMaxPool, kAveragePool, kConcat, kAdd, kClamp };
  Kind kind;
  /// The images that it reads and the one that it writes, as positions in Network::images.
  std::vector<int> inputs;
  int output = 0;
  /// The window of a convolution or a pool. Each pair gives the rows and then the columns.
  std::array<int64_t, 2> kernel{1, 1};
  std::array<int64_t, 2> strides{1, 1};
  std::array<int64_t, 2> dilations{1, 1};
  /// The padding at the top, left, bottom and right.
  std::array<int64_t, 4> pads{};
  /// Whether a partial window at the end still gives an output, as with ONNX's ceil_mode.
  bool rounds_up = false;
  /// Whether an average counts the padding, as with ONNX's count_include_pad.
  bool counts_pads = false;
  /// A convolution's weights, ordered by output channel, row, column and input channel.
  std::vector<float> weights;
  std::vector<float> bias;
  /// The bounds to which the result of a convolution or a clamp layer is limited.
  float least = -std::numeric_limits<float>::infinity();
  float most = std::numeric_limits<float>::infinity();

  bool clamps() const {
    return least > std::numeric_limits<float>::lowest() || most < std::numeric_limits<float>::max();
  }
};

/// A piece in the module's terms. The layers are in the order in which they run. `inputs` and
/// `outputs` are positions in `images`.
struct Network {
  std::vector<ImageShape> images;
  std::vector<Layer> layers;
  std::vector<int> inputs;
  std::vector<int> outputs;
};

/// An input or output of one run. If `host` is set, the image is there, in NCHW order. Otherwise it
/// is on the GPU, and `device` is a handle that only the module can use.
struct Port {
  float* host = nullptr;
  std::shared_ptr<void> device;
};

/// A compiled network. Its methods, like those of Module, report errors by throwing std::exception.
class Program {
 public:
  virtual ~Program() = default;
  /// Runs the network, and returns when the device has finished. An output that has `host` memory
  /// is written there. Any other stays on the GPU, and gets its `device` handle set.
  virtual void run(std::span<const Port> inputs, std::span<Port> outputs) = 0;
};

/// The entry points of the module.
class Module {
 public:
  virtual ~Module() = default;
  virtual std::string version() const = 0;
  /// Returns whether OpenCL finds a device, and whether that device is a GPU.
  virtual bool has_gpu() = 0;
  /// Compiles a network for a team of CPUs. The thread that calls Program::run() should be on the
  /// first of them, and computes too. Each other CPU gets a pinned thread.
  virtual std::unique_ptr<Program> compile_neon(const Network& network,
                                                const std::vector<int>& cpus) = 0;
  virtual std::unique_ptr<Program> compile_opencl(const Network& network) = 0;
};

}  // namespace parapipe::acl

/// The only symbol that the module exports. It returns an object that lives as long as the module.
extern "C" parapipe::acl::Module* parapipe_acl_module();
