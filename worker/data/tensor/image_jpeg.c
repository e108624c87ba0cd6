#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

#include "worker/data/tensor/tensor.h"

enum { MOST_SCANS = 100 }; /* Each is a pass over the whole image, and encoders write about ten. */

struct decoder {
    struct jpeg_decompress_struct jpeg; /* First, so that the callbacks find the rest. */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    struct ls_error *err;
};

static void fail(j_common_ptr jpeg)
{
    struct decoder *decoder = (struct decoder *)jpeg;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    ls_error_set(decoder->err, "the JPEG image cannot be read: %s", message);
    longjmp(decoder->escape, 1);
}

/* libjpeg only warns of most damage, and then makes pixels up. These warnings leave the pixels whole. */
static void warn(j_common_ptr jpeg, int level)
{
    int code = jpeg->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR && code != JWRN_NOT_SEQUENTIAL)
        fail(jpeg);
}

static void count_scans(j_common_ptr jpeg)
{
    struct decoder *decoder = (struct decoder *)jpeg;
    if (decoder->jpeg.input_scan_number <= MOST_SCANS)
        return;
    ls_error_set(decoder->err, "the JPEG image has more than the limit of %d scans", MOST_SCANS);
    longjmp(decoder->escape, 1);
}

static ls_status read_pixels(struct decoder *decoder, struct string bytes, struct tensor_type *type,
                             struct tensor_store *store)
{
    struct jpeg_decompress_struct *jpeg = &decoder->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &decoder->progress;
    jpeg_mem_src(jpeg, (const unsigned char *)bytes.data, bytes.length);
    jpeg_read_header(jpeg, TRUE);
    size_t channels = (size_t)jpeg->num_components;
    if (channels != 1 && channels != 3)
        return ls_fail(decoder->err, LS_INVALID, "the JPEG image has %zu channels; save it as grey or RGB",
                       channels);
    *type = (struct tensor_type){ .element = ELEMENT_BYTE,
                                  .meaning = MEANING_PIXEL,
                                  .axes = channels == 1 ? 2 : 3,
                                  .shape = { jpeg->image_height, jpeg->image_width, channels },
                                  .stored = "jpeg" };
    void *pixels = NULL;
    ls_status rc = tensor_check_size(type->shape, type->axes, 1, decoder->err);
    if (rc == LS_OK)
        rc = tensor_store_add(store, ELEMENT_BYTE, tensor_count(type->shape, type->axes), &pixels,
                              decoder->err);
    if (rc != LS_OK)
        return rc;
    jpeg_start_decompress(jpeg);
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = (JSAMPROW)pixels + (size_t)jpeg->output_scanline * jpeg->output_width * channels;
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    return LS_OK;
}

static ls_status read_guarded(struct decoder *decoder, struct string bytes, struct tensor_type *type,
                              struct tensor_store *store)
{
    if (setjmp(decoder->escape))
        return LS_INVALID;
    return read_pixels(decoder, bytes, type, store);
}

ls_status tensor_decode_jpeg(struct string bytes, struct tensor_type *type, struct tensor_store *store,
                             struct ls_error *err)
{
    struct decoder decoder = { .progress.progress_monitor = count_scans, .err = err };
    decoder.jpeg.err = jpeg_std_error(&decoder.errors);
    decoder.errors.error_exit = fail;
    decoder.errors.emit_message = warn;
    ls_status rc = read_guarded(&decoder, bytes, type, store);
    jpeg_destroy_decompress(&decoder.jpeg);
    return rc;
}
