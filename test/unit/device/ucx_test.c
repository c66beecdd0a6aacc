/* The UCX device on UCX's TCP over loopback. The functions here that have UCP's names stand in for
 * its own, and play other fabrics and other builds of UCX. */
#include "../unit.h"
#include "ends.h"

#include "netmod/device/module.h"
#include "util/base.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *) dlsym(RTLD_NEXT, #name))

static struct {
    const char *version;
    bool is_efa, drops_frames;
    int silent_descriptor;
    unsigned frames, buffers_of_unknown_type;
    struct vmi_error settings; /* "NAME=VALUE " for each variable that UCX last started with */
} play;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
const char *ucp_get_version_string(void)
{
    return play.version ? play.version : REAL(ucp_get_version_string)();
}

ucs_status_t ucp_config_read(const char *prefix, const char *file, ucp_config_t **config)
{
    play.settings = (struct vmi_error){""};
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, "UCX_", strlen("UCX_")) == 0)
            vmi_error_set(&play.settings, "%s%s ", play.settings.text, *variable);
    return REAL(ucp_config_read)(prefix, file, config);
}

void ucp_ep_print_info(ucp_ep_h ep, FILE *stream)
{
    if (play.is_efa)
        (void) fputs("# lane[0]:  1:srd/rdmap85s0:1.0 md[1] -> md[1]/ib am am_bw#0\n", stream);
    else
        REAL(ucp_ep_print_info)(ep, stream);
}

ucs_status_t ucp_worker_get_efd(ucp_worker_h worker, int *descriptor)
{
    *descriptor = play.silent_descriptor;
    return play.is_efa ? UCS_OK : REAL(ucp_worker_get_efd)(worker, descriptor);
}

ucs_status_t ucp_worker_arm(ucp_worker_h worker)
{
    return play.is_efa ? UCS_OK : REAL(ucp_worker_arm)(worker);
}

static void note_type(bool is_given, ucs_memory_type_t type)
{
    play.buffers_of_unknown_type += !is_given || type != UCS_MEMORY_TYPE_HOST;
}

ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void *header, size_t header_size,
                                 const void *body, size_t count, const ucp_request_param_t *how)
{
    play.frames++;
    note_type(how->op_attr_mask & UCP_OP_ATTR_FIELD_MEMORY_TYPE, how->memory_type);
    return play.drops_frames ? NULL
                             : REAL(ucp_am_send_nbx)(ep, id, header, header_size, body, count, how);
}

ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void *source, size_t count, uint64_t address,
                             ucp_rkey_h key, const ucp_request_param_t *how)
{
    note_type(how->op_attr_mask & UCP_OP_ATTR_FIELD_MEMORY_TYPE, how->memory_type);
    return REAL(ucp_put_nbx)(ep, source, count, address, key, how);
}

ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t *request,
                         ucp_mem_h *handle)
{
    note_type(request->field_mask & UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE, request->memory_type);
    return REAL(ucp_mem_map)(context, request, handle);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static struct end *first, *second;

static int set_up(VMI_UNUSED void **state)
{
    memset(&play, 0, sizeof play);
    play.silent_descriptor = eventfd(0, 0);
    ends_start(VMI_DEVICE_UCX, vmi_ucx_open);
    strcpy(ends.link->devices[0].transports, "tcp");
    return 0;
}

static int tear_down(VMI_UNUSED void **state)
{
    ends_close();
    return close(play.silent_descriptor);
}

static void start(void)
{
    first = end_open(0);
    second = end_open(RANKS_ON_A_HOST);
    assert_int_equal(ends_join(first, second), VMI_OK);
}

/* It need not start, as the rails are not there. */
static bool starts_with(const char *setting)
{
    end_try_open(0);
    ends_close();
    return strstr(play.settings.text, setting);
}

static void puts_are_striped_over_the_rails_unless_the_user_says_otherwise(VMI_UNUSED void **state)
{
    struct vmi_device_config *device = &ends.link->devices[0];
    assert_false(starts_with("_RAILS="));
    for (; device->rail_count < 3; device->rail_count++)
        device->rails[device->rail_count] = (struct vmi_rail_config){"absent", 1, -1, -1};
    assert_true(starts_with("UCX_MAX_RMA_RAILS=3 ") && starts_with("UCX_MAX_RNDV_RAILS=3 "));
    setenv("UCX_MAX_RMA_RAILS", "2", 1);
    assert_true(starts_with("UCX_MAX_RMA_RAILS=2 "));
    unsetenv("UCX_MAX_RMA_RAILS");
}

static void the_specfiles_class_and_level_reach_ucx(VMI_UNUSED void **state)
{
    assert_false(starts_with("UCX_IB_TRAFFIC_CLASS=") || starts_with("UCX_IB_SL="));
    ends.link->devices[0].has_traffic_class = true;
    ends.link->devices[0].service_level = 3;
    assert_true(starts_with("UCX_IB_TRAFFIC_CLASS=0 ") && starts_with("UCX_IB_SL=3 "));
}

/* The older one needs it for handovers. */
static void a_ucx_that_can_put_on_efa_has_its_rendezvous_turned_off(VMI_UNUSED void **state)
{
    play.version = "1.20.0";
    assert_true(starts_with("UCX_RNDV_THRESH=inf "));
    play.version = "1.15.0";
    assert_false(starts_with("UCX_RNDV_THRESH="));
}

static void a_frame_does_not_wait_out_the_sleep_on_efa(VMI_UNUSED void **state)
{
    play.is_efa = true;
    start();
    ends_exchange(first, second);
    int descriptor = end_arm(second);
    end_send(first, 0);
    assert_true(wakes_within(descriptor, 5000));
}

static void every_buffer_is_said_to_be_host_memory(VMI_UNUSED void **state)
{
    static const uint8_t body[4000];
    start();
    ends_exchange(first, second);
    first->device->ops->send(first->endpoint, (struct vmi_head){0, 0}, body, sizeof body, 0);
    ends_put(first, second);
    assert_true(play.frames >= 3);
    assert_int_equal(play.buffers_of_unknown_type, 0);
}

static void a_probe_that_is_answered_delivers_nothing(VMI_UNUSED void **state)
{
    start();
    assert_int_equal(ends_probe(first, second), VMI_OK);
    end_poll(first);
    end_poll(second);
    assert_int_equal(first->delivered + second->delivered, 0);
    ends_exchange(first, second);
}

static void a_host_that_the_switches_cut_off_is_waited_for_once(VMI_UNUSED void **state)
{
    play.drops_frames = true;
    start();
    assert_int_equal(ends_probe(first, second), VMI_FAILED);
    assert_says(first, "UCX gets no answer from the host of rank");
    assert_int_equal(first->failures + second->failures, 0);
    play.frames = 0;
    assert_int_equal(ends_join(first, second), VMI_OK);
    assert_int_equal(ends_probe(first, second), VMI_FAILED);
    assert_in_range(play.frames, 0, 1); /* from the end that had not yet given up */
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(puts_are_striped_over_the_rails_unless_the_user_says_otherwise),
        TEST(the_specfiles_class_and_level_reach_ucx),
        TEST(a_ucx_that_can_put_on_efa_has_its_rendezvous_turned_off),
        TEST(a_frame_does_not_wait_out_the_sleep_on_efa),
        TEST(every_buffer_is_said_to_be_host_memory),
        TEST(a_probe_that_is_answered_delivers_nothing),
        TEST(a_host_that_the_switches_cut_off_is_waited_for_once),
    };
    setenv("UCX_NET_DEVICES", "lo", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
