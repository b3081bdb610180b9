# Builds $(OUT)/libcuda.so for scripts/cuda-on-cpu. SANITIZE=1 adds the address and undefined-behaviour sanitizers.
KERNELS := ../../kernels
CXXFLAGS := -std=c++17 -O2 -g1 -Wall -Wextra -Werror -Wno-unknown-pragmas -fPIC -fvisibility=hidden \
	-fno-strict-aliasing -fcf-protection=none -ffp-contract=off -mavx2 -mfma -mf16c -I$(KERNELS) -I$(OUT)

ifdef SANITIZE
CXXFLAGS += -DWITH_SANITIZER
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
# These two check kernels' addresses themselves, and would only be slowed down.
$(OUT)/scheduler.o $(OUT)/warp.o: SANITIZERS :=
endif

$(OUT)/libcuda.so: $(OUT)/kernels.o $(OUT)/driver.o $(OUT)/scheduler.o $(OUT)/warp.o
	$(CXX) -shared $(SANITIZERS) $^ -o $@

$(OUT)/%.o: %.cpp $(wildcard *.h) Makefile
	$(CXX) $(CXXFLAGS) $(SANITIZERS) -c $< -o $@

$(OUT)/kernels.o: $(OUT)/kernel_list.inc $(wildcard $(KERNELS)/*.cuh)

$(OUT)/kernel_list.inc: $(wildcard $(KERNELS)/*.cu)
	cat $^ | tr '\n' ' ' | grep -oE 'KERNEL\(\w+\) +\w+' | sed -E 's/KERNEL\((\w+)\) +(\w+)/LIST_KERNEL(\1, \2)/' > $@
