// Runs a .pte over a file of images: runner MODEL IMAGES OUTPUTS THREADS RUNS CPU_MASK [SETTING=NUMBER ...]
//
// IMAGES is raw float32, at the model's input size. One untimed pass over them warms up and writes every output tensor
// to OUTPUTS; RUNS timed runs follow. Images and outputs stream, so that the peak memory is the model's own.
// The settings are listed in `read_settings`, with the values that an Android or iOS app has by default.

#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/backend/options.h>
#include <sched.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <string>
#include <vector>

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

void require(bool condition, const char* failure, executorch::runtime::Error error = {}) {
  if (condition) return;
  std::fprintf(stderr, "%s (ExecuTorch error 0x%x)\n", failure, static_cast<unsigned>(error));
  std::exit(1);
}

// From /proc, because ru_maxrss inherits the parent's peak.
double memory_mb(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);)
    if (line.rfind(field + ":", 0) == 0) return std::stod(line.substr(field.size() + 1)) * 1024 / 1e6;
  return 0;
}

template <typename Work>
double milliseconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

bool pin(unsigned long long mask) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  for (int core = 0; core < 64; ++core)
    if (mask >> core & 1) CPU_SET(core, &cores);
  return mask && sched_setaffinity(0, sizeof cores, &cores) == 0;
}

std::map<std::string, int> read_settings(const std::vector<std::string>& words) {
  std::map<std::string, int> settings = {
      {"weight_cache", 1},
      {"workspace_sharing", 2},  // 0 is none, 1 within a model, 2 across the process
      {"load_mode", 0},          // 0 reads the file, 1 maps it, 2 and 3 also lock it in memory
  };
  for (const auto& word : words) {
    const auto equals = word.find('=');
    require(equals != std::string::npos && settings.count(word.substr(0, equals)), "there is no such setting");
    settings[word.substr(0, equals)] = std::stoi(word.substr(equals + 1));
  }
  return settings;
}

void configure_xnnpack(bool weight_cache, int workspace_sharing) {
  executorch::runtime::BackendOptions<2> options;
  options.set_option("weight_cache_enabled", weight_cache);
  options.set_option("workspace_sharing_mode", workspace_sharing);
  const auto error = executorch::runtime::set_option("XnnpackBackend", options.view());
  require(error == executorch::runtime::Error::Ok, "XNNPACK could not be set up; is it linked in?", error);
}

}  // namespace

int main(int argc, char** argv) {
  require(argc >= 7, "usage: runner MODEL IMAGES OUTPUTS THREADS RUNS CPU_MASK [SETTING=NUMBER ...]");
  const auto settings = read_settings({argv + 7, argv + argc});
  configure_xnnpack(settings.at("weight_cache"), settings.at("workspace_sharing"));
  const bool pinned = pin(std::stoull(argv[6], nullptr, 16));  // first, so that the pool's threads inherit it
  auto* pool = threadpool::get_threadpool();
  pool->_unsafe_reset_threadpool(std::stoi(argv[4]));

  const double before_mb = memory_mb("VmRSS");
  Module module(argv[1], static_cast<Module::LoadMode>(settings.at("load_mode")));
  const double load_ms = milliseconds([&] {
    const auto error = module.load_forward();
    require(error == executorch::runtime::Error::Ok, "the model did not load", error);
  });

  std::ifstream images(argv[2], std::ios::binary);
  std::ofstream outputs(argv[3], std::ios::binary);
  const auto input = module.method_meta("forward")->input_tensor_meta(0);
  require(input.ok(), "the model takes no image", input.error());
  std::vector<float> pixels(input->nbytes() / sizeof(float));
  auto image = from_blob(pixels.data(), {input->sizes().begin(), input->sizes().end()});
  const auto next_image = [&] {
    return bool(images.read(reinterpret_cast<char*>(pixels.data()), pixels.size() * sizeof(float)));
  };

  std::vector<executorch::runtime::EValue> results;
  const auto run = [&] {
    auto result = module.forward(image);
    require(result.ok(), "the model failed to run", result.error());
    results = std::move(*result);
  };

  double first_run_ms = -1;
  while (next_image()) {
    const double elapsed = milliseconds(run);
    if (first_run_ms < 0) first_run_ms = elapsed;
    for (const auto& value : results) outputs.write(value.toTensor().const_data_ptr<char>(), value.toTensor().nbytes());
  }
  require(first_run_ms >= 0, "there are no images");
  require(bool(outputs.flush()), "cannot write the outputs: No space left on device");

  std::string samples;
  for (int left = std::stoi(argv[5]); left > 0; --left) {
    while (!next_image()) {
      images.clear();
      images.seekg(0);
    }
    samples += std::to_string(milliseconds(run)) + (left > 1 ? "," : "");
  }

  std::printf(
      "{\"load_ms\":%f,\"first_run_ms\":%f,\"samples_ms\":[%s],\"memory_before_load_mb\":%f,\"peak_memory_mb\":%f,"
      "\"swapped_mb\":%f,\"threads\":%zu,\"pinned\":%s}\n",
      load_ms, first_run_ms, samples.c_str(), before_mb, memory_mb("VmHWM"), memory_mb("VmSwap"),
      pool->get_thread_count(), pinned ? "true" : "false");
}
