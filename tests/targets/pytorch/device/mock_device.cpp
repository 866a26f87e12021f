// A PyTorch device that computes with the CPU's kernels, but is as strict as a GPU: the host cannot read its memory,
// its tensors do not mix with the CPU's, it has its own random numbers, and its backward ops run on another thread.

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <atomic>

namespace {

using at::Tensor;
using c10::IntArrayRef;
template <typename T> using Maybe = std::optional<T>;

constexpr auto TYPE = c10::DeviceType::PrivateUse1;
const c10::Device DEVICE(TYPE, 0);
constexpr uintptr_t UNMAPPED = uintptr_t{1} << 54;  // with this bit set, an address crashes whoever reads it

std::atomic<int64_t> transfers_to_host{0};
Maybe<at::Generator> generator;
thread_local int kernels_running = 0;

void* flipped(const void* address) {
  return address ? reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) ^ UNMAPPED) : nullptr;
}

struct Allocator : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    void* memory = bytes ? malloc(bytes) : nullptr;
    return {flipped(memory), memory, free, DEVICE};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    if (bytes) memcpy(flipped(to), flipped(from), bytes);
  }
} allocator;

struct Guard : c10::impl::NoOpDeviceGuardImpl<TYPE> {
  c10::Device exchangeDevice(c10::Device) const override { return DEVICE; }
  c10::Device getDevice() const override { return DEVICE; }
  c10::Stream getStream(c10::Device) const noexcept override { return c10::Stream(c10::Stream::DEFAULT, DEVICE); }
  c10::Stream exchangeStream(c10::Stream) const noexcept override { return getStream(DEVICE); }
  void record(void**, const c10::Stream&, c10::DeviceIndex, c10::EventFlag) const override {}
  void block(void*, const c10::Stream&) const override {}
};

struct Hooks : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  void resizePrivateUse1Bytes(const c10::Storage& storage, size_t bytes) const override {
    c10::DataPtr memory = allocator.allocate(bytes);
    allocator.copy_data(memory.get(), storage.data(), std::min(bytes, storage.nbytes()));
    storage.set_data_ptr_noswap(std::move(memory));
    storage.set_nbytes(bytes);
  }
} hooks;

const bool registered = [] {
  c10::SetAllocator(TYPE, &allocator);
  at::RegisterPrivateUse1HooksInterface(&hooks);
  return true;
}();
C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

// The same memory, as a tensor of the CPU.
Tensor on_host(const Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  void* memory = tensor.numel() ? flipped(tensor.const_data_ptr()) : nullptr;
  return at::from_blob(memory, tensor.sizes(), tensor.strides(), tensor.options().device(c10::kCPU));
}

Tensor empty(IntArrayRef size, Maybe<c10::ScalarType> dtype, Maybe<c10::Layout>, Maybe<c10::Device>, Maybe<bool>,
             Maybe<c10::MemoryFormat> format) {
  return at::detail::empty_generic(size, &allocator, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                   c10::dtype_or_default(dtype), format);
}

Tensor empty_strided(IntArrayRef size, IntArrayRef stride, Maybe<c10::ScalarType> dtype, Maybe<c10::Layout>,
                     Maybe<c10::Device>, Maybe<bool>) {
  return at::detail::empty_strided_generic(size, stride, &allocator, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                           c10::dtype_or_default(dtype));
}

const Tensor& resize(const Tensor& tensor, IntArrayRef size, Maybe<c10::MemoryFormat>) {
  if (tensor.sizes() != size) tensor.unsafeGetTensorImpl()->set_sizes_contiguous(size);
  size_t bytes = at::detail::computeStorageNbytes(size, tensor.strides(), tensor.itemsize(), tensor.storage_offset());
  if (bytes > tensor.storage().nbytes()) hooks.resizePrivateUse1Bytes(tensor.storage(), bytes);
  return tensor;
}

Tensor& set_storage(Tensor& tensor, c10::Storage storage, int64_t offset, IntArrayRef size, IntArrayRef stride) {
  auto* inner = tensor.unsafeGetTensorImpl();
  inner->set_storage_keep_dtype(std::move(storage));
  stride.empty() ? inner->set_sizes_contiguous(size) : inner->set_sizes_and_strides(size, stride);
  inner->set_storage_offset(offset);
  return tensor;
}

Tensor& set_whole_storage(Tensor& tensor, c10::Storage storage) {
  return set_storage(tensor, storage, 0, int64_t(storage.nbytes() / tensor.itemsize()), {});
}

Tensor copy_from(const Tensor& from, const Tensor& to, bool) {
  transfers_to_host += to.is_cpu() && !kernels_running;
  on_host(to).copy_(on_host(from));
  return to;
}

Tensor copy_from_and_resize(const Tensor& from, const Tensor& to) {
  return copy_from(from, to.resize_(from.sizes()), false);
}

c10::Scalar item(const Tensor& tensor) {
  ++transfers_to_host;
  return on_host(tensor).item();
}

Tensor on_device(const Tensor& tensor) { return tensor.defined() ? tensor.to(DEVICE) : tensor; }

Maybe<Tensor> maybe_on_host(const Maybe<Tensor>& tensor) {
  return tensor && tensor->defined() ? Maybe<Tensor>(on_host(*tensor)) : std::nullopt;
}

// Its schema does not say that it writes to the running statistics, so the fallback would update copies.
std::tuple<Tensor, Tensor, Tensor> batch_norm(const Tensor& input, const Maybe<Tensor>& weight, const Maybe<Tensor>& bias,
                                              const Maybe<Tensor>& mean, const Maybe<Tensor>& variance, bool training,
                                              double momentum, double epsilon) {
  auto [output, saved_mean, saved_scale] =
      at::native_batch_norm(on_host(input), maybe_on_host(weight), maybe_on_host(bias), maybe_on_host(mean),
                            maybe_on_host(variance), training, momentum, epsilon);
  return {on_device(output), on_device(saved_mean), on_device(saved_scale)};
}

Tensor convolution(const Tensor& input, const Tensor& weight, const Maybe<Tensor>& bias, IntArrayRef stride,
                   IntArrayRef padding, IntArrayRef dilation, bool transposed, IntArrayRef extra, int64_t groups) {
  return on_device(at::convolution(on_host(input), on_host(weight), maybe_on_host(bias), stride, padding, dilation,
                                   transposed, extra, groups));
}

std::tuple<Tensor, Tensor, Tensor> convolution_backward(
    const Tensor& gradient, const Tensor& input, const Tensor& weight, IntArrayRef stride, IntArrayRef padding,
    IntArrayRef dilation, bool transposed, IntArrayRef extra, int64_t groups, std::array<bool, 3> wanted) {
  auto [of_input, of_weight, of_bias] =
      at::convolution_backward(on_host(gradient), on_host(input), on_host(weight), gradient.sizes().slice(1, 1), stride,
                               padding, dilation, transposed, extra, groups, wanted);
  return {on_device(of_input), on_device(of_weight), on_device(of_bias)};
}

void swap_generators() {
  at::Generator of_cpu = at::detail::getDefaultCPUGenerator();
  Tensor state = of_cpu.get_state();
  of_cpu.set_state(generator->get_state());
  generator->set_state(state);
}

void run_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const std::string& name = op.schema().name();
  for (const c10::IValue& argument : torch::jit::last(*stack, op.schema().arguments().size())) {
    auto tensors = argument.isTensorList() ? argument.toTensorVector() : std::vector<Tensor>{};
    if (argument.isTensor()) tensors.push_back(argument.toTensor());
    for (const Tensor& each : tensors)
      TORCH_CHECK(!each.defined() || !each.is_cpu() || !each.dim(), "Expected all tensors of ", name, " on one device");
  }
  // A GPU has to be waited for when a result's size or value is needed on the host.
  transfers_to_host += name == "aten::nonzero" || name == "aten::equal" || name == "aten::masked_select";
  bool draws = !kernels_running++ && op.hasTag(at::Tag::nondeterministic_seeded);
  if (draws) swap_generators();
  auto finished = c10::make_scope_exit([draws] {
    if (draws) swap_generators();
    --kernels_running;
  });
  at::native::cpu_fallback(op, stack);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("resize_", resize);
  library.impl("set_.source_Storage_storage_offset", set_storage);
  library.impl("set_.source_Storage", set_whole_storage);
  library.impl("set_.source_Tensor", at::native::set_tensor_);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("_reshape_alias", at::native::_reshape_alias);
  library.impl("unfold", at::native::unfold);
  library.impl("view_as_real", at::native::view_as_real);
  library.impl("view_as_complex", at::native::view_as_complex);
  library.impl("native_batch_norm", batch_norm);
  library.impl("convolution_overrideable", convolution);
  library.impl("convolution_backward_overrideable", convolution_backward);
  library.impl("_copy_from", copy_from);
  library.impl("_copy_from_and_resize", copy_from_and_resize);
  library.impl("_local_scalar_dense", item);
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<run_on_cpu>());
}

}  // namespace

extern "C" void use_generator(c10::GeneratorImpl* its) {
  // Python keeps it alive, and may be gone before this library's variables are.
  c10::raw::intrusive_ptr::incref(its);
  generator = at::Generator(c10::intrusive_ptr<c10::GeneratorImpl>::reclaim_copy(its));
}

extern "C" int64_t count_transfers_to_host() { return transfers_to_host; }
