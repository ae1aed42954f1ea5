// The entry point of the Arm Compute Library module. network.h describes its interface.
#include <arm_compute/core/Version.h>

#include "backends/acl/module/graph.h"

namespace parapipe::acl {
namespace {

class Library final : public Module {
 public:
  std::string version() const override {
    const std::string built = arm::build_information();
    const size_t start = built.find('=') + 1;
    return built.substr(start, built.find(' ', start) - start);
  }
  bool has_gpu() override { return opencl_has_gpu(); }
  std::unique_ptr<Program> compile_neon(const Network& network,
                                        const std::vector<int>& cpus) override {
    return neon_program(network, cpus);
  }
  std::unique_ptr<Program> compile_opencl(const Network& network) override {
    return opencl_program(network);
  }
};

}  // namespace
}  // namespace parapipe::acl

parapipe::acl::Module* parapipe_acl_module() {
  static parapipe::acl::Library library;
  return &library;
}
