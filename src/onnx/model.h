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

/// The smallest thing that a plan places: one node, with the cheap nodes joined to it.
struct Operator {
  /// That of its first node.
  std::string name;
  /// Its nodes' types, as "Conv+Relu".
  std::string type;
  /// Positions in the model's main graph.
  std::vector<int> nodes;
  /// Why it cannot be cut further, where that is not plain from the type.
  std::string note;
};

/// A tensor that one operator makes and another reads.
struct TensorEdge {
  int from;
  int to;
  std::string tensor;
};

/// By tensor. A size that may differ between frames is -1, and an unknown rank looks like a scalar.
using FixedTypes = std::map<std::string, TensorType>;

/// A tensor that is put together from positions of others, along one axis.
struct Gather {
  struct Source {
    std::string tensor;
    int64_t size;
    Span span;

    auto operator<=>(const Source&) const = default;
  };
  std::string tensor;
  int axis;
  std::vector<Source> sources;
  /// Of the tensor of which it is a span.
  Shape whole_shape;
};

/// A loaded model and its operator graph. Copies share the ONNX data, which never changes.
struct Model {
  /// For messages: the file's path as the user gave it.
  std::string name;
  std::string fingerprint;
  std::shared_ptr<const OnnxModel> onnx;
  std::vector<Port> inputs;
  std::vector<std::string> outputs;
  std::vector<Operator> operators;
  std::vector<TensorEdge> edges;
  /// Over the operators, with no sizes.
  Dag dag;
  /// Whether it draws random numbers, so that two runs may differ.
  bool is_random = false;
  /// Null until an engine has been asked for them.
  std::shared_ptr<const FixedTypes> fixed_types;
  /// What split_model() added.
  std::vector<Gather> gathers;

  std::vector<std::string> operator_names() const;
};

/// Throws InputError that names the file and the cause.
Model load_model(const Path& path);

/// As load_model, from memory.
Model make_model(OnnxModel onnx, std::string name);

/// The model with these inputs fixed to one size each. Its operators stay the same.
Model with_fixed_shapes(Model model, const std::map<std::string, Shape>& shapes);

}  // namespace parapipe
