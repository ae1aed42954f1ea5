// The bug-report command. It is made of the other commands, and a failure of theirs goes into the
// file, since that may well be the bug.
#include <sys/utsname.h>

#include "api/commands/arguments.h"
#include "base/clock.h"
#include "base/input_limits.h"
#include "base/text.h"
#include "report/html.h"

namespace parapipe {
namespace {

/// Runs `work`, and adds to the document's problems if it fails.
void note_any_failure(const std::string& step, Json& document, const std::function<void()>& work) {
  try {
    work();
  } catch (const Interrupted&) {
    throw;
  } catch (const std::exception& error) {
    document["problems"].push_back(valid_utf8(fmt::format("{}: {}", step, error.what())));
  }
}

/// Only files of our own formats are taken, so nothing else that lies in the folder can leave it.
void add_tables_and_plans(const Path& folder, Json& document) {
  std::vector<Path> files = folders_in(folder);
  for (const char* inner : {"plans", "streams"}) {
    std::ranges::copy(folders_in(folder / inner), std::back_inserter(files));
  }

  for (const Path& file : files) {
    if (file.extension() != ".json") continue;
    const std::string name = valid_utf8(file.lexically_relative(folder).string());
    note_any_failure(name, document, [&] {
      const std::string text = read_file(file, kLargestJsonBytes);
      const Json content = Json::parse(text, nullptr, /*allow_exceptions=*/false,
                                       /*ignore_comments=*/true);
      if (content.is_discarded()) fail("it is not JSON, and is left out");

      const Json format = content.is_object() ? content.value("format", Json()) : Json();
      if (format == "parapipe-costs" || format == "parapipe-plan" ||
          format == "parapipe-deployment")
        document["files"][name] = content;
    });
  }
}

void add_tuning(const Path& model, const commands::Options& options, Json& document) {
  const ScratchFolder scratch;
  note_any_failure("tune", document, [&] {
    const commands::Report tuned = commands::tune(model, scratch.path(), options);
    document["tune"] = Json::parse(tuned.json);
    if (!tuned.failure.empty()) throw RunError(tuned.failure);
  });
  add_tables_and_plans(scratch.path(), document);
}

}  // namespace

commands::Report commands::bug_report(const Path& subject, const Path& file,
                                      const Options& options) {
  const Arguments& arguments = options.values();
  std::error_code ignored;
  if (!subject.empty() && !std::filesystem::exists(subject, ignored)) {
    refuse("{}: no such file or folder", subject.string());
  }
  require_writable_file(file);
  for (const Path& read : {subject, arguments.input.path, Path(arguments.platform.soc)}) {
    require_distinct(file, read);
  }

  utsname system{};
  ::uname(&system);
  Json document = {
      {"format", "parapipe-bug-report"},
      {"parapipe", PARAPIPE_VERSION},
      {"system", fmt::format("{} {} {}", system.sysname, system.release, system.machine)},
      {"problems", Json::array()},
      {"files", Json::object()}};
  note_any_failure("devices", document,
                   [&] { document["devices"] = Json::parse(devices(options).json); });

  if (std::filesystem::is_directory(subject, ignored)) {
    add_tables_and_plans(subject, document);
    if (document["files"].empty()) {
      refuse("{}: the folder has no cost table and no plan", subject.string());
    }
    if (const std::optional<std::string> page = read_if_present(subject / "report.html")) {
      document["summary"] = summary_in_report(*page);
    }
    for (const auto& [name, content] : document["files"].items())
      require_distinct(file, subject / name);
  } else if (!subject.empty()) {
    add_tuning(subject, options, document);
  }
  write_file(file, to_text(document));

  std::string text = fmt::format(
      "Wrote {}, with this machine's processors and {}.\nIt names the model's operators and this "
      "machine's libraries, and has no weights and no frames.\n",
      file.string(), counted(isize(document["files"]), "file"));
  for (const Json& problem : document["problems"]) {
    text += fmt::format("It records a problem: {}\n", problem.get<std::string>());
  }
  return to_report({{{"file", file.string()}, {"problems", document["problems"]}}, text},
                   arguments);
}

}  // namespace parapipe
