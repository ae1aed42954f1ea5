#include "backends/backend.h"

namespace parapipe {

Pieces compile_each(const CompileRequest& request,
                    const std::function<std::unique_ptr<Piece>(const PieceRequest&)>& compile) {
  Pieces pieces;
  for (const PieceRequest& piece : request.pieces) {
    throw_if_interrupted();
    try {
      pieces.push_back(compile(piece));
    } catch (const RunError& error) {
      throw PieceRefused(isize(pieces), error.what());
    }
  }
  return pieces;
}

Processor with_engine(Processor base, const std::string& engine, const std::string& device) {
  base.name = engine + ":" + base.name;
  base.engine = {engine, device};
  return base;
}

void add_in_each_precision(const Processor& exact, const std::vector<Precision>& halves,
                           std::vector<Processor>& offered) {
  offered.push_back(exact);
  for (const Precision precision : halves) {
    Processor& half = offered.emplace_back(exact);
    half.name.insert(exact.engine.name.size(), fmt::format("-{}", name_of(precision)));
    half.engine.precision = precision;
  }
}

}  // namespace parapipe
