// The interface between parapipe and the module of an engine that runs layers (onnx/layers/).
//
// Such an engine has only a C++ interface, so the code that uses it is a shared library of its own,
// which is loaded on demand. parapipe then also starts where the engine cannot. A module does not
// link against parapipe: all that it needs comes through the classes here. Either side reports an
// error by throwing std::exception.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/precision.h"
#include "onnx/layers/network.h"
#include "platform/abilities.h"

namespace parapipe::layers {

/// The cores on which a program computes. The thread that runs the program is member 0.
class Team {
 public:
  using Work = void (*)(void* data, int chunk, int member);

  virtual ~Team() = default;
  virtual int size() const = 0;

  /// Calls `work` once for each chunk, and returns when all those calls have. A member takes
  /// another chunk whenever it is free. `work` must not throw, nor call this again.
  virtual void share_out(int chunks, Work work, void* data) = 0;
};

/// Carries what the chunks of a loop throw to the thread that shared them out.
class ChunkErrors {
 public:
  explicit ChunkErrors(int chunks) : errors_(chunks) {}

  void catch_from(int chunk, const auto& work) noexcept {
    try {
      work();
    } catch (...) {
      errors_[chunk] = std::current_exception();
    }
  }

  void throw_the_first() const {
    for (const std::exception_ptr& error : errors_) {
      if (error) std::rethrow_exception(error);
    }
  }

 private:
  std::vector<std::exception_ptr> errors_;
};

/// What a module borrows from the process's context. It is thread safe, and outlives all programs.
class Host {
 public:
  virtual ~Host() = default;

  /// The block is aligned to a cache line, and a kernel may read a line past its end. It is null if
  /// there is no memory.
  virtual void* allocate(size_t bytes) = 0;
  virtual void release(void* block) = 0;

  /// The object that these bytes describe, if some program still holds one. Otherwise it is what
  /// `make` returns. This is how replicas and plans share the weights that an engine has prepared.
  virtual std::shared_ptr<void> share(std::span<const std::string_view> description,
                                      const std::function<std::shared_ptr<void>()>& make) = 0;
};

/// An input or an output of one run. It is in `host` memory or on the `device`, as its form says.
/// Only the module can use a device's handle, and it sets those of the outputs.
struct Port {
  float* host = nullptr;
  std::shared_ptr<void> device;
};

class Program {
 public:
  virtual ~Program() = default;

  /// Returns when the device has finished. `team` has no more members than there are chunks.
  virtual void run(std::span<const Port> inputs, std::span<Port> outputs, Team& team) = 0;
};

/// A kernel may lay its weights out in tiles, one for each chunk that it expects. So few tiles cost
/// a single core nothing, and with them it can share its weights with a small team.
inline constexpr int kFewestTiles = 4;

struct ProgramRequest {
  Network network;

  /// One for each input and each output of the network.
  std::vector<Form> input_forms;
  std::vector<Form> output_forms;

  /// The GPU's number, or -1 for the CPU.
  int gpu = -1;
  Precision precision = Precision::kExact;

  /// The size of its team, and into how many chunks at least a kernel should divide its work.
  int cores = 1;
  int chunks = 1;
};

struct Gpu {
  /// Whether the driver only computes on the CPU.
  bool is_software = false;
  std::vector<Precision> half_precisions;
};

/// Thread safe.
class Module {
 public:
  virtual ~Module() = default;

  virtual std::string version() const = 0;

  /// The 16-bit types for which this CPU has arithmetic that the engine uses.
  virtual std::vector<Precision> half_precisions() const { return {}; }

  /// Whether it can compute in this precision at all, which may be by converting each number.
  virtual bool computes_in(Precision precision, int /*gpu*/) {
    return precision == Precision::kExact;
  }

  /// The size of block in which it takes images as Layout::kChannelBlocks, or 0 if it does not.
  virtual int channel_block() const { return 0; }

  /// By number. Asking loads their drivers.
  virtual std::vector<Gpu> gpus() = 0;

  /// Throws if the engine lacks a kernel for some layer. That is much quicker than compiling.
  virtual void check(const ProgramRequest& request) = 0;

  virtual std::unique_ptr<Program> compile(const ProgramRequest& request, Host& host) = 0;
};

}  // namespace parapipe::layers

/// The only symbol that a module exports. It returns an object that lives as long as the process.
extern "C" parapipe::layers::Module* parapipe_layer_module();
