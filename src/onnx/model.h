// A loaded model as the rest of parapipe sees it: its inputs, its outputs and its graph of
// operators. The ONNX data is behind a pointer, so this header does not pull in protobuf.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/dag.h"
#include "base/dtype.h"
#include "base/files.h"
#include "base/port.h"
#include "formats/division.h"

namespace parapipe {

struct OnnxModel;

/// The smallest thing that a plan places: one ONNX node, together with the cheap nodes that an
/// engine would fuse with it. operators.h has the rule.
struct Operator {
  /// The name of its first node.
  std::string name;
  /// The types of its nodes, as in "Conv+Relu".
  std::string type;
  /// The positions of its nodes in the model's main graph.
  std::vector<int> nodes;
  /// Tells the user why it cannot be cut further, if that is not obvious from its type.
  std::string note;
};

/// A tensor that the operator `from` produces and the operator `to` reads.
struct TensorEdge {
  int from;
  int to;
  std::string tensor;
};

/// The type of each tensor, by name, as far as it is the same in every frame. A size that may
/// differ between frames is -1. A tensor of unknown rank has an empty shape, like a scalar.
using FixedTypes = std::map<std::string, TensorType>;

/// A tensor that is assembled from spans of other tensors along one axis. Splitting adds these
/// wherever a reader needs something other than exactly one part, such as a part with its halo. It
/// is unrelated to ONNX's Gather node.
struct Gather {
  /// Positions `span` of `tensor`, which has `size` positions along the axis.
  struct Source {
    std::string tensor;
    int64_t size;
    Span span;

    auto operator<=>(const Source&) const = default;
  };
  std::string tensor;
  int axis;
  std::vector<Source> sources;
  /// The shape of the original, unsplit tensor, of which the assembled one is a span.
  Shape whole_shape;
};

/// A loaded model and its operator graph. Copies share the ONNX data, which never changes.
struct Model {
  /// The file's path as the user gave it, for use in messages.
  std::string name;
  /// A hash of the nodes, their wiring and the shapes of the weights. Plans store it, so that a
  /// plan is refused for another model. It ignores attributes and the values of the weights.
  std::string fingerprint;
  std::shared_ptr<const OnnxModel> onnx;
  /// The inputs that every frame must have.
  std::vector<Port> inputs;
  /// The inputs that have an initializer as their default. The graph holds them as weights, so a
  /// frame that feeds some needs the model that with_defaults_fed() returns.
  std::vector<Port> inputs_with_defaults;
  std::vector<std::string> outputs;
  std::vector<Operator> operators;
  std::vector<TensorEdge> edges;
  /// The dependencies between the operators. Its edges have no sizes.
  Dag dag;
  /// Whether it draws random numbers, so that two runs may differ.
  bool is_random = false;
  /// The types of its tensors. This is null until an engine has inferred them.
  std::shared_ptr<const FixedTypes> fixed_types;
  /// The float32 tensors that split_model() assembles from parts. It is empty for an unsplit model.
  std::vector<Gather> gathers;
  /// The types of the tensors that split_model() has added: parts, their slices and their joins.
  FixedTypes types_of_parts;

  std::vector<std::string> operator_names() const;
};

/// Reads an ONNX file, normalises it and finds its operators. Throws an InputError that names the
/// file and the cause.
Model load_model(const Path& path);

/// Does the same as load_model() for a model that is already in memory.
Model make_model(OnnxModel onnx, std::string name);

/// The outputs as the file declares them. Where it says less than `fixed_types`, those fill it in.
std::vector<Port> output_ports_of(const Model& model);

ModelMetadata metadata_of(const Model& model);

/// Returns the model with the named inputs fixed to the given shapes. Its operators stay the same.
/// Throws InputError if an input is unknown or cannot have that shape.
Model with_fixed_shapes(Model model, const std::map<std::string, Shape>& shapes);

/// Returns the model in which these of its `inputs_with_defaults` are ordinary inputs. Its
/// operators stay the same, so that its plans still apply. Nodes that were constant and now depend
/// on those inputs belong to no operator, and are computed by the tasks that need them.
Model with_defaults_fed(Model model, const std::vector<std::string>& names);

}  // namespace parapipe
