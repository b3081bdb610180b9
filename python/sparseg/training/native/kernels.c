// The expensive steps of training, for one CPU core. Rows are contiguous f32, and output widths are
// multiples of TILE. The compiler maps GCC's vector types to the processor's SIMD instructions.

#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef __AVX512F__
enum { LANES = 16, MAX_VECTORS = 4 };
#else
enum { LANES = 8, MAX_VECTORS = 2 };
#endif

typedef float Vector __attribute__((vector_size(LANES * sizeof(float)), aligned(4)));
typedef int64_t Index;

enum {
    TILE = 16,
    PAIRS_AT_ONCE = 6,   // With MAX_VECTORS, this fills three quarters of the registers.
    INPUTS_AT_ONCE = 4,
    CACHED_ROWS = 1024,  // This many rows stay in the L2 cache while all offsets are applied.
    CACHED_PAIRS = 64,   // The rows of this many pairs stay in the L1 cache.
};

static inline Index smaller(Index a, Index b) { return a < b ? a : b; }

// Computes `vectors` vectors of output columns, starting at `column`. The function is inlined, so
// that the sums stay in registers.
static inline __attribute__((always_inline)) void multiply_tile(
    const float **rows, const float *matrix, float *output, const Index *targets, Index count,
    Index c_in, Index c_out, Index column, const Index vectors) {
    Vector sums[PAIRS_AT_ONCE][MAX_VECTORS] = {0};
    for (Index i = 0; i < c_in; i++) {
        const Vector *weights = (const Vector *)(matrix + i * c_out + column);
        for (Index p = 0; p < PAIRS_AT_ONCE; p++)
            for (Index v = 0; v < vectors; v++) sums[p][v] += rows[p][i] * weights[v];
    }
#pragma GCC unroll 6
    for (Index p = 0; p < PAIRS_AT_ONCE; p++) {
        if (p >= count) break;
        Vector *out = (Vector *)(output + targets[p] * c_out + column);
        for (Index v = 0; v < vectors; v++) out[v] += sums[p][v];
    }
}

static inline __attribute__((always_inline)) void add_outer_tile(
    const float **rows, const float **gradients, float *matrix, Index count, Index row, Index c_out,
    Index column, const Index vectors) {
    Vector sums[INPUTS_AT_ONCE][MAX_VECTORS] = {0};
    for (Index p = 0; p < count; p++) {
        const Vector *slope = (const Vector *)(gradients[p] + column);
        for (Index i = 0; i < INPUTS_AT_ONCE; i++)
            for (Index v = 0; v < vectors; v++) sums[i][v] += rows[p][row + i] * slope[v];
    }
    for (Index i = 0; i < INPUTS_AT_ONCE; i++) {
        Vector *out = (Vector *)(matrix + (row + i) * c_out + column);
        for (Index v = 0; v < vectors; v++) out[v] += sums[i][v];
    }
}

// Covers c_out columns with the widest tiles that fit, each with a constant number of vectors.
#define FOR_EACH_TILE(tile, ...)                                             \
    for (Index column = 0; column < c_out; column += MAX_VECTORS * LANES) {  \
        Index vectors = smaller((c_out - column) / LANES, MAX_VECTORS);      \
        if (vectors == 1) tile(__VA_ARGS__, column, 1);                      \
        else if (vectors == 2) tile(__VA_ARGS__, column, 2);                 \
        else if (vectors < MAX_VECTORS) tile(__VA_ARGS__, column, MAX_VECTORS - 1); \
        else tile(__VA_ARGS__, column, MAX_VECTORS);                         \
    }

static void multiply_pairs(const float *input, const float *matrix, float *output,
                           const Index *sources, const Index *targets, Index pairs, Index c_in,
                           Index c_out) {
    for (Index first = 0; first < pairs; first += PAIRS_AT_ONCE) {
        Index count = smaller(PAIRS_AT_ONCE, pairs - first);
        const float *rows[PAIRS_AT_ONCE];
        for (Index p = 0; p < PAIRS_AT_ONCE; p++)
            rows[p] = input + sources[first + smaller(p, count - 1)] * c_in;
        FOR_EACH_TILE(multiply_tile, rows, matrix, output, targets + first, count, c_in, c_out)
    }
}

static void add_outer_products(const float *input, const float *gradient, float *matrix,
                               const Index *sources, const Index *targets, Index pairs, Index c_in,
                               Index c_out) {
    for (Index first = 0; first < pairs; first += CACHED_PAIRS) {
        Index count = smaller(CACHED_PAIRS, pairs - first);
        const float *rows[CACHED_PAIRS], *gradients[CACHED_PAIRS];
        for (Index p = 0; p < count; p++) {
            rows[p] = input + sources[first + p] * c_in;
            gradients[p] = gradient + targets[first + p] * c_out;
        }
        for (Index row = 0; row < c_in; row += INPUTS_AT_ONCE)
            FOR_EACH_TILE(add_outer_tile, rows, gradients, matrix, count, row, c_out)
    }
}

static Index first_target_from(Index row, const Index *targets, Index pair, Index end) {
    while (pair < end && targets[pair] < row) pair++;
    return pair;
}

// Offset k has the pairs from bounds[k] to bounds[k + 1], sorted by target.
void convolve(const Index *sources, const Index *targets, const Index *bounds, Index offsets,
              Index rows, const float *input, const float *kernel, float *output, Index c_in,
              Index c_out) {
    Index next[offsets];
    memcpy(next, bounds, sizeof next);
    for (Index row = 0; row < rows; row += CACHED_ROWS) {
        memset(output + row * c_out, 0, smaller(CACHED_ROWS, rows - row) * c_out * sizeof(float));
        for (Index k = 0; k < offsets; k++) {
            Index first = next[k];
            next[k] = first_target_from(row + CACHED_ROWS, targets, first, bounds[k + 1]);
            multiply_pairs(input, kernel + k * c_in * c_out, output, sources + first,
                           targets + first, next[k] - first, c_in, c_out);
        }
    }
}

// c_in is a multiple of INPUTS_AT_ONCE.
void kernel_gradient(const Index *sources, const Index *targets, const Index *bounds,
                     Index offsets, Index rows, const float *input, const float *gradient,
                     float *kernel, Index c_in, Index c_out) {
    Index next[offsets];
    memcpy(next, bounds, sizeof next);
    memset(kernel, 0, offsets * c_in * c_out * sizeof(float));
    for (Index row = 0; row < rows; row += CACHED_ROWS)
        for (Index k = 0; k < offsets; k++) {
            Index first = next[k];
            next[k] = first_target_from(row + CACHED_ROWS, targets, first, bounds[k + 1]);
            add_outer_products(input, gradient, kernel + k * c_in * c_out, sources + first,
                               targets + first, next[k] - first, c_in, c_out);
        }
}

// Finds the pairs in which the source's key is the target's key plus `shift`, and returns their
// number. `keys` must be sorted.
Index match_keys(const Index *keys, Index count, Index shift, Index *sources, Index *targets) {
    Index source = 0, target = 0, pairs = 0;
    while (source < count && target < count) {
        Index gap = keys[source] - keys[target] - shift;
        sources[pairs] = source;
        targets[pairs] = target;
        pairs += gap == 0;
        source += gap <= 0;
        target += gap >= 0;
    }
    return pairs;
}

// Applies batch norm over the rows, adds `residual` unless it is null, and clamps the result to at
// least `floor`.
void normalize(const float *restrict x, const float *restrict residual, const float *weight,
               const float *bias, float *restrict y, float *mean, float *variance, Index rows,
               Index width, float epsilon, float floor) {
    double sums[width], squares[width];
    float scale[width], shift[width];
    for (Index c = 0; c < width; c++) sums[c] = squares[c] = 0;
    for (Index at = 0; at < rows * width; at += width)
        for (Index c = 0; c < width; c++) {
            sums[c] += x[at + c];
            squares[c] += (double)x[at + c] * x[at + c];
        }
    for (Index c = 0; c < width; c++) {
        mean[c] = sums[c] / rows;
        variance[c] = fmax(squares[c] - sums[c] * sums[c] / rows, 0) / rows;
        scale[c] = weight[c] / sqrtf(variance[c] + epsilon);
        shift[c] = bias[c] - mean[c] * scale[c];
    }
    for (Index at = 0; at < rows * width; at += width)
        for (Index c = 0; c < width; c++) {
            float value = x[at + c] * scale[c] + shift[c] + (residual ? residual[at + c] : 0);
            y[at + c] = value < floor ? floor : value;
        }
}

// `passed` receives the gradient after the clamp at `floor`. It is also the residual's gradient.
void normalize_gradient(const float *restrict x, const float *restrict y,
                        const float *restrict gradient, const float *weight,
                        const float *restrict mean, const float *variance, float *restrict passed,
                        float *restrict x_gradient, float *weight_gradient, float *bias_gradient,
                        Index rows, Index width, float epsilon, float floor) {
    float sums[width], products[width], scale[width], slope[width], shift[width];
    for (Index c = 0; c < width; c++) sums[c] = products[c] = 0;
    for (Index at = 0; at < rows * width; at += width)
        for (Index c = 0; c < width; c++) {
            float all = gradient[at + c];
            passed[at + c] = y[at + c] > floor ? all : 0;
            sums[c] += passed[at + c];
            products[c] += passed[at + c] * (x[at + c] - mean[c]);
        }
    for (Index c = 0; c < width; c++) {
        float inverse = 1 / sqrtf(variance[c] + epsilon);
        weight_gradient[c] = products[c] * inverse;
        bias_gradient[c] = sums[c];
        scale[c] = weight[c] * inverse;
        slope[c] = products[c] * inverse * inverse / rows;
        shift[c] = sums[c] / rows;
    }
    for (Index at = 0; at < rows * width; at += width)
        for (Index c = 0; c < width; c++)
            x_gradient[at + c] =
                scale[c] * (passed[at + c] - shift[c] - slope[c] * (x[at + c] - mean[c]));
}
