/* usage: survivor victim | survivor
 * The victim writes its address to the file "address", and polls until it is killed. The other
 * sends to it, makes the file "linked", and prints how a receive from it fails. */
#include <rdma/fi_cm.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                                           \
    ((condition) ? (void) 0 : (fprintf(stderr, "failed: %s\n", #condition), exit(1)))

static struct fid_av *vector;
static struct fid_cq *queue;
static struct fid_ep *endpoint;

static void open_endpoint(void)
{
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    CHECK(fi_getinfo(FI_VERSION(1, 11), NULL, NULL, 0, NULL, &info) == 0);
    CHECK(fi_fabric(info->fabric_attr, &fabric, NULL) == 0);
    CHECK(fi_domain(fabric, info, &domain, NULL) == 0);
    CHECK(fi_av_open(domain, &(struct fi_av_attr){0}, &vector, NULL) == 0);
    CHECK(fi_cq_open(domain, &(struct fi_cq_attr){.wait_obj = FI_WAIT_UNSPEC}, &queue, NULL) == 0);
    CHECK(fi_endpoint(domain, info, &endpoint, NULL) == 0);
    CHECK(fi_ep_bind(endpoint, &vector->fid, 0) == 0);
    CHECK(fi_ep_bind(endpoint, &queue->fid, FI_TRANSMIT | FI_RECV) == 0);
    CHECK(fi_enable(endpoint) == 0);
}

int main(int count, char **arguments)
{
    char address[FI_NAME_MAX];
    struct fi_cq_entry entry;
    open_endpoint();
    FILE *file = count > 1 ? fopen(arguments[1], "w") : fopen("address", "r");
    CHECK(file);
    if (count > 1) {
        CHECK(fi_getname(&endpoint->fid, address, &(size_t){sizeof address}) == 0);
        CHECK(fwrite(address, sizeof address, 1, file) == 1 && fclose(file) == 0);
        CHECK(rename(arguments[1], "address") == 0);
        return (int) fi_cq_sread(queue, &entry, 1, NULL, -1);
    }
    struct fi_msg message = {0};
    struct fi_cq_err_entry error = {0};
    CHECK(fread(address, sizeof address, 1, file) == 1 && fclose(file) == 0);
    CHECK(fi_av_insert(vector, address, 1, &message.addr, 0, NULL) == 1);
    CHECK(fi_sendmsg(endpoint, &message, FI_DELIVERY_COMPLETE) == 0);
    CHECK(fi_cq_sread(queue, &entry, 1, NULL, -1) == 1);
    CHECK(fi_recvmsg(endpoint, &message, 0) == 0);
    CHECK((file = fopen("linked", "w")) && fclose(file) == 0);
    CHECK(fi_cq_sread(queue, &entry, 1, NULL, -1) == -FI_EAVAIL);
    CHECK(fi_cq_readerr(queue, &error, 0) == 1 && error.err == FI_EHOSTUNREACH);
    puts(fi_cq_strerror(queue, error.prov_errno, error.err_data, NULL, 0));
    return fi_close(&endpoint->fid);
}
