#include "onnx/other_formats.h"

#include <array>

#include "base/base.h"
#include "base/npy.h"

namespace parapipe {
namespace {

/// A format whose files have `signature` at `offset` bytes from their start.
struct OtherFormat {
  size_t offset;
  std::string_view signature;
  std::string_view name;
  std::string_view cure;
};

constexpr std::string_view kUseTheSource = "give the .onnx file that it was converted from";
constexpr std::string_view kExportIt = "export the model to ONNX with the framework that saved it";
constexpr std::string_view kUnpackIt = "unpack it first";
constexpr std::string_view kSaveAsBinary = "read it with onnx.load, and save it as an .onnx file";
constexpr std::string_view kFetchAgain = "if it is a download, fetch the model's own file";

constexpr auto kOtherFormats = std::to_array<OtherFormat>({
    {4, "ORTM", "in ONNX Runtime's own format (.ort)", kUseTheSource},
    {4, "TFL3", "a TensorFlow Lite model", "convert it to ONNX, for example with tf2onnx"},
    {4, "ET12", "an ExecuTorch program", kExportIt},
    {0, "RKNN", "a compiled RKNN model", kUseTheSource},
    {0, "ftrt", "a TensorRT engine", kUseTheSource},
    {0, "7767517", "an ncnn model", kUseTheSource},
    {0, "GGUF", "a GGUF model", kExportIt},
    {0, "\x89HDF", "an HDF5 file, as Keras saves", kExportIt},
    {8, "{\"", "a safetensors file, which holds only weights", kExportIt},
    {0, "\x80", "a pickle, as older PyTorch saves", kExportIt},
    {0, "PK\x03\x04", "a zip archive, as PyTorch and Keras save",
     "export the model to ONNX, or unpack the archive if it holds an .onnx file"},
    {0, "\x1F\x8B", "compressed with gzip", kUnpackIt},
    {257, "ustar", "a tar archive", kUnpackIt},
    {0, kNpyMagic, "a NumPy array", "the model comes first, and frames go to --input"},
    {0, "<?xml", "XML, as a model in OpenVINO's format is", kUseTheSource},
    {0, "<!DOCTYPE", "a web page", kFetchAgain},
    {0, "<!doctype", "a web page", kFetchAgain},
    {0, "<html", "a web page", kFetchAgain},
    {0, "ir_version", "ONNX written as text", kSaveAsBinary},
    {0, "{\n  \"ir_version\"", "ONNX written as JSON", kSaveAsBinary},
    {0, "<\n   ir_version", "ONNX written as text", kSaveAsBinary},
});

}  // namespace

void refuse_other_format(std::string_view content) {
  for (const OtherFormat& format : kOtherFormats) {
    if (format.offset < content.size() &&
        content.substr(format.offset).starts_with(format.signature)) {
      refuse("it is {}, and not an ONNX model that parapipe reads; {}", format.name, format.cure);
    }
  }
  refuse("it is cut short, nested too deeply or not an ONNX model");
}

}  // namespace parapipe
