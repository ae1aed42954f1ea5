#include "onnx/random_nodes.h"

#include <array>
#include <bit>
#include <random>

#include "base/base.h"
#include "onnx/nodes.h"
#include "onnx/onnx_model.h"

namespace parapipe {
namespace {

/// Whether the node has a generator of its own. Dropout uses one only in training mode, which its
/// third input turns on.
bool has_generator(const onnx::NodeProto& node) {
  constexpr std::array kRandomTypes = {"RandomNormal",      "RandomNormalLike", "RandomUniform",
                                       "RandomUniformLike", "Multinomial",      "Bernoulli"};
  return std::ranges::any_of(kRandomTypes, [&](auto type) { return is_standard(node, type); }) ||
         (is_standard(node, "Dropout") && node.input_size() > 2);
}

class Seeder {
 public:
  Seeder(onnx::ModelProto& model, int lane) : model_(model), random_nodes_(model), lane_(lane) {}

  void seed_all(google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes) {
    for (onnx::NodeProto& node : nodes) {
      if (!random_nodes_.includes(node)) continue;

      if (has_generator(node)) seed(node);
      for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_g()) seed_all(*attribute.mutable_g()->mutable_node());
      }
      call_a_seeded_copy(node);
    }
  }

 private:
  void seed(onnx::NodeProto& node) {
    const onnx::AttributeProto* stated = find_attribute(node, "seed");
    const bool is_stated = stated != nullptr && stated->ref_attr_name().empty();
    if (is_stated && lane_ == 0) return;

    uint32_t number = 0;
    if (is_stated) {
      std::seed_seq mixer{std::bit_cast<uint32_t>(stated->f()), static_cast<uint32_t>(stated->i()),
                          static_cast<uint32_t>(lane_)};
      mixer.generate(&number, &number + 1);
    } else {
      number = entropy_();
    }

    // Engines convert a seed to a signed integer of 32 bits, and some take 0 to mean none.
    number = number / 4 + 1;
    if (is_standard(node, "Dropout")) {
      set_integer(node, "seed", number);
    } else {
      set_attribute(node, "seed", onnx::AttributeProto::FLOAT).set_f(static_cast<float>(number));
    }
  }

  /// Two calls of one local function need different seeds, so each gets its own copy of it.
  void call_a_seeded_copy(onnx::NodeProto& call) {
    const auto is_called = [&](const onnx::FunctionProto& function) {
      return function.name() == call.op_type() && function.domain() == call.domain() &&
             function.overload() == call.overload();
    };
    const auto called = std::ranges::find_if(model_.functions(), is_called);
    if (called == model_.functions().end()) return;

    onnx::FunctionProto copy = *called;
    seed_all(*copy.mutable_node());
    copy.set_name(fmt::format("{}_seeded_{}", copy.name(), model_.functions_size()));
    call.set_op_type(copy.name());
    *model_.add_functions() = std::move(copy);
  }

  onnx::ModelProto& model_;
  RandomNodes random_nodes_;
  int lane_;
  std::random_device entropy_;
};

}  // namespace

// Functions may call each other, so the search repeats until it finds no new one.
RandomNodes::RandomNodes(const onnx::ModelProto& model) {
  const auto is_random = [this](const onnx::NodeProto& node) { return includes(node); };
  size_t known = 0;
  do {
    known = random_functions_.size();
    for (const onnx::FunctionProto& function : model.functions()) {
      if (std::ranges::any_of(function.node(), is_random))
        random_functions_.insert(function.name());
    }
  } while (known != random_functions_.size());
}

bool RandomNodes::includes(const onnx::NodeProto& node) const {
  bool is_random = has_generator(node) || random_functions_.contains(node.op_type());
  for_each_subgraph(node, [&](const onnx::GraphProto& body) {
    for (const onnx::NodeProto& inner : body.node()) is_random = is_random || includes(inner);
  });
  return is_random;
}

bool draws_random_numbers(const onnx::ModelProto& model) {
  const RandomNodes random_nodes(model);
  return std::ranges::any_of(model.graph().node(),
                             [&](const auto& node) { return random_nodes.includes(node); });
}

void seed_random_nodes(onnx::ModelProto& model, int lane) {
  Seeder(model, lane).seed_all(*model.mutable_graph()->mutable_node());
}

}  // namespace parapipe
