#include "compiler/piece_request.h"

#include "onnx/random_nodes.h"

namespace parapipe {

PieceRequest request_for(const LoweredTasks& lowered, int position, const Site& site,
                         const Forms& forms) {
  const LoweredPiece& piece = lowered.pieces[position];
  PieceRequest request{.graph = piece.graph,
                       .is_optimised = piece.is_optimised,
                       .processor = site.processor,
                       .input_forms = forms.of_inputs[position]};
  for (const Source& output : piece.outputs()) {
    request.output_forms.push_back(forms.of_outputs.at(output));
  }

  DigestBuilder content;
  content.add(piece.origin).add(piece.graph.proto.SerializeAsString());
  const auto add_forms = [&](const std::vector<Form>& list) {
    content.add(isize(list));
    for (const Form& form : list) {
      content.add(static_cast<int>(form.layout)).add(static_cast<int>(form.memory));
    }
  };
  add_forms(request.input_forms);
  std::ranges::for_each(request.output_forms, add_forms);
  request.content = content.result();

  // A piece with random nodes has new seeds at each start, so it would never be found again.
  request.is_worth_caching = !draws_random_numbers(piece.graph.proto);
  return request;
}

}  // namespace parapipe
