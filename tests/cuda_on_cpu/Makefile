# Builds $(OUT)/libcuda.so.1 for scripts/cuda-on-cpu. SANITIZE=1 adds the address and undefined-behaviour
# sanitizers. The kernels of $(OUT)/kernels.ptx take the place of those compiled from source.
KERNELS := ../../kernels
CXXFLAGS := -std=c++17 -O2 -g1 -Wall -Wextra -Werror -Wno-unknown-pragmas -fPIC -fvisibility=hidden \
	-fno-strict-aliasing -fcf-protection=none -ffp-contract=off -mavx2 -mfma -mf16c -I. -I$(KERNELS) -I$(COMMON)

ifdef SANITIZE
CXXFLAGS += -DWITH_SANITIZER -O1
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
# These two check kernels' addresses themselves, and would only be slowed down.
$(COMMON)/scheduler.o $(COMMON)/warp.o: SANITIZERS := -O2
endif

$(OUT)/libcuda.so.1: $(OUT)/translated.o $(addprefix $(COMMON)/,kernels.o driver.o scheduler.o warp.o)
	$(CXX) -shared $(SANITIZERS) $^ -o $@

$(COMMON)/%.o: %.cpp $(wildcard *.h) Makefile
	$(CXX) $(CXXFLAGS) $(SANITIZERS) -c $< -o $@

$(COMMON)/kernels.o: $(COMMON)/kernel_list.inc $(wildcard $(KERNELS)/*.cuh)

$(COMMON)/kernel_list.inc: $(wildcard $(KERNELS)/*.cu)
	cat $^ | tr '\n' ' ' | grep -oE 'KERNEL\(\w+\) +\w+' | sed -E 's/KERNEL\((\w+)\) +(\w+)/LIST_KERNEL(\1, \2)/' > $@

# PTX's integers wrap around.
$(OUT)/translated.o: $(OUT)/kernels.ptx translate_ptx.py $(wildcard *.h) Makefile
	python3 translate_ptx.py $< > $(OUT)/translated.cpp
	$(CXX) $(CXXFLAGS) -Og -g0 -w -fwrapv -c $(OUT)/translated.cpp -o $@
