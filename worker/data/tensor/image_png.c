#include <string.h>

#include <png.h>

#include "worker/data/tensor/tensor.h"

static void fail(png_structp png, png_const_charp message)
{
    ls_error_set(png_get_error_ptr(png), "the PNG image is damaged: %s", message);
    png_longjmp(png, 1);
}

/* Warnings are about metadata, such as colour profiles. */
static void ignore(png_structp png, png_const_charp message)
{
    (void)png, (void)message;
}

static void supply(png_structp png, png_bytep out, size_t size)
{
    struct string *rest = png_get_io_ptr(png);
    if (size > rest->length)
        png_error(png, "it is truncated");
    memcpy(out, rest->data, size);
    *rest = (struct string){ rest->data + size, rest->length - size };
}

/* Big-endian pairs become integers in place, from the last, so that none is overwritten before it is read. */
static void widen(uint8_t *samples, size_t count)
{
    for (size_t i = count; i-- > 0;) {
        int64_t value = samples[2 * i] << 8 | samples[2 * i + 1];
        memcpy(samples + i * sizeof value, &value, sizeof value);
    }
}

static ls_status read_pixels(png_structp png, png_infop info, struct tensor_type *type,
                             struct tensor_store *store, struct ls_error *err)
{
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1); /* No metadata is inflated. */
    png_read_info(png, info);
    if (png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE)
        png_set_palette_to_rgb(png);
    else if (png_get_bit_depth(png, info) < 8)
        png_set_expand_gray_1_2_4_to_8(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);

    bool deep = png_get_bit_depth(png, info) == 16;
    size_t height = png_get_image_height(png, info), channels = png_get_channels(png, info);
    *type = (struct tensor_type){ .element = deep ? ELEMENT_INTEGER : ELEMENT_BYTE,
                                  .meaning = deep ? MEANING_NUMBER : MEANING_PIXEL,
                                  .axes = channels == 1 ? 2 : 3,
                                  .shape = { height, png_get_image_width(png, info), channels },
                                  .stored = "png" };
    size_t count = tensor_count(type->shape, type->axes), row_bytes = png_get_rowbytes(png, info);
    void *pixels = NULL;
    ls_status rc = tensor_check_size(type->shape, type->axes, element_size(type->element), err);
    if (rc == LS_OK)
        rc = tensor_store_add(store, type->element, count, &pixels, err);
    if (rc != LS_OK)
        return rc;
    for (int pass = 0; pass < passes; pass++)
        for (size_t row = 0; row < height; row++)
            png_read_row(png, (png_bytep)pixels + row * row_bytes, NULL);
    if (deep)
        widen(pixels, count);
    return LS_OK;
}

static ls_status read_guarded(png_structp png, png_infop info, struct tensor_type *type,
                              struct tensor_store *store, struct ls_error *err)
{
    if (setjmp(png_jmpbuf(png)))
        return LS_INVALID;
    return read_pixels(png, info, type, store, err);
}

ls_status tensor_decode_png(struct string bytes, struct tensor_type *type, struct tensor_store *store,
                            struct ls_error *err)
{
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, err, fail, ignore);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &bytes, supply);
    ls_status rc = info ? read_guarded(png, info, type, store, err)
                        : ls_fail(err, LS_RETRY, "not enough memory for a PNG image");
    png_destroy_read_struct(&png, &info, NULL);
    return rc;
}
