// Runs a .onnx on ONNX Runtime's CPU provider, with its defaults but for the threads.

#include <dlfcn.h>

#include <cstdlib>

#include "engine.h"

namespace {

// The wheel has the library but no header. Its C interface is a table of functions that is only ever added to, and
// these are their places in it (`OrtApi` in onnxruntime_c_api.h). Each argument must have the C type's width.
enum Function {
  GetErrorMessage = 2,
  CreateEnv = 3,
  CreateSession = 7,
  Run = 9,
  CreateSessionOptions = 10,
  SetIntraOpNumThreads = 24,
  SessionGetOutputCount = 31,
  SessionGetInputName = 36,
  SessionGetOutputName = 37,
  CreateTensorWithDataAsOrtValue = 49,
  GetTensorMutableData = 51,
  GetTensorShapeElementCount = 64,
  GetTensorTypeAndShape = 65,
  CreateCpuMemoryInfo = 69,
  GetAllocatorWithDefaultOptions = 78,
  ReleaseValue = 96,
  ReleaseTensorTypeAndShapeInfo = 99,
};
constexpr uint32_t API_VERSION = 1;
constexpr int LOG_ONLY_FATAL = 4, DEVICE_ALLOCATOR = 0, DEFAULT_MEMORY = 0, FLOAT32 = 1;

using Handle = void*;
struct ApiBase {
  void* const* (*get_api)(uint32_t version);
};

class OnnxRuntime : public Engine {
 public:
  explicit OnnxRuntime(int threads) {
    setenv("ORT_DISABLE_TELEMETRY", "1", 1);  // it has to be set before the library loads
    void* library = dlopen("libonnxruntime.so", RTLD_NOW);
    require(library, library ? "" : dlerror());
    api_ = reinterpret_cast<const ApiBase* (*)()>(dlsym(library, "OrtGetApiBase"))()->get_api(API_VERSION);
    environment_ = get(CreateEnv, LOG_ONLY_FATAL, "runner");
    options_ = get(CreateSessionOptions);
    check(SetIntraOpNumThreads, options_, threads);
  }

  void load(const char* path, Input& input) override {
    session_ = get(CreateSession, environment_, path, options_);
    const Handle allocator = get(GetAllocatorWithDefaultOptions);
    input_name_ = get<char*>(SessionGetInputName, session_, size_t{0}, allocator);
    outputs_.resize(get<size_t>(SessionGetOutputCount, session_));
    for (size_t index = 0; index < outputs_.size(); ++index)
      output_names_.push_back(get<char*>(SessionGetOutputName, session_, index, allocator));
    const Handle memory = get(CreateCpuMemoryInfo, DEVICE_ALLOCATOR, DEFAULT_MEMORY);
    image_ = get(CreateTensorWithDataAsOrtValue, memory, input.values.data(), input.values.size() * sizeof(float),
                 input.shape.data(), input.shape.size(), FLOAT32);
  }

  void run() override {
    for (auto& output : outputs_) {  // as in an app, each run makes its own
      call<void>(ReleaseValue, output);
      output = nullptr;
    }
    check(Run, session_, Handle{}, &input_name_, &image_, size_t{1}, output_names_.data(), outputs_.size(),
          outputs_.data());
  }

  void write_outputs(std::ostream& file) override {
    for (const Handle output : outputs_) {
      const Handle shape = get(GetTensorTypeAndShape, output);
      file.write(get<char*>(GetTensorMutableData, output),
                 get<size_t>(GetTensorShapeElementCount, shape) * sizeof(float));
      call<void>(ReleaseTensorTypeAndShapeInfo, shape);
    }
  }

 private:
  template <typename Result, typename... Arguments>
  Result call(Function function, Arguments... arguments) {
    return reinterpret_cast<Result (*)(Arguments...)>(api_[function])(arguments...);
  }

  // For a function that returns null, or else an error.
  template <typename... Arguments>
  void check(Function function, Arguments... arguments) {
    if (const Handle error = call<Handle>(function, arguments...))
      require(false, call<const char*>(GetErrorMessage, error));
  }

  // For such a function whose last argument receives its result.
  template <typename Result = Handle, typename... Arguments>
  Result get(Function function, Arguments... arguments) {
    Result result{};
    check(function, arguments..., &result);
    return result;
  }

  void* const* api_;
  Handle environment_, options_, session_, image_;
  char* input_name_;
  std::vector<char*> output_names_;
  std::vector<Handle> outputs_;
};

}  // namespace

std::unique_ptr<Engine> make_engine(int threads, Settings settings) {
  require(settings.empty(), "there is no such setting");
  return std::make_unique<OnnxRuntime>(threads);
}
