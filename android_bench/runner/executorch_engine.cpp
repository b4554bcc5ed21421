// Runs a .pte on ExecuTorch. `APP_SETTINGS` lists its settings, with the values that an Android or iOS app has.

#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/backend/options.h>

#include <sstream>

#include "engine.h"

// The wheel exports these but does not ship their header.
namespace executorch::extension::threadpool {
class ThreadPool {
 public:
  size_t get_thread_count() const;
  bool _unsafe_reset_threadpool(uint32_t threads);
};
ThreadPool* get_threadpool();
}  // namespace executorch::extension::threadpool

namespace {

using namespace executorch::extension;
using executorch::runtime::Error;

const Settings APP_SETTINGS = {
    {"weight_cache", 1},
    {"workspace_sharing", 2},  // 0 is none, 1 within a model, 2 across the process
    {"load_mode", 0},          // 0 reads the file, 1 maps it, 2 and 3 also lock it in memory
};

void check(Error error, const char* failure) {
  if (error == Error::Ok) return;
  std::ostringstream message;
  message << failure << " (ExecuTorch error 0x" << std::hex << static_cast<unsigned>(error) << ")";
  require(false, message.str());
}

class ExecuTorch : public Engine {
 public:
  ExecuTorch(int threads, const Settings& settings) : load_mode_(Module::LoadMode(settings.at("load_mode"))) {
    executorch::runtime::BackendOptions<2> options;
    options.set_option("weight_cache_enabled", bool(settings.at("weight_cache")));
    options.set_option("workspace_sharing_mode", settings.at("workspace_sharing"));
    check(executorch::runtime::set_option("XnnpackBackend", options.view()), "XNNPACK is not linked in");
    auto* pool = threadpool::get_threadpool();
    pool->_unsafe_reset_threadpool(threads);
    require(pool->get_thread_count() == size_t(threads), "ExecuTorch cannot run that many threads");
  }

  void load(const char* path, Input& input) override {
    module_ = std::make_unique<Module>(path, load_mode_);
    check(module_->load_forward(), "the model did not load");
    image_ = from_blob(input.values.data(), {input.shape.begin(), input.shape.end()});
  }

  void run() override {
    auto result = module_->forward(image_);
    check(result.error(), "the model failed to run");
    outputs_ = std::move(*result);
  }

  void write_outputs(std::ostream& file) override {
    for (const auto& value : outputs_) file.write(value.toTensor().const_data_ptr<char>(), value.toTensor().nbytes());
  }

 private:
  Module::LoadMode load_mode_;
  std::unique_ptr<Module> module_;
  TensorPtr image_;
  std::vector<executorch::runtime::EValue> outputs_;
};

}  // namespace

std::unique_ptr<Engine> make_engine(int threads, Settings settings) {
  settings.insert(APP_SETTINGS.begin(), APP_SETTINGS.end());
  require(settings.size() == APP_SETTINGS.size(), "there is no such setting");
  return std::make_unique<ExecuTorch>(threads, settings);
}
